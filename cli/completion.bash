# shellcheck shell=bash
# Bash completion for verbatim. Subcommands, flags and their values are read from --help, so they are always current.
_verbatim() {
  local program=$1 subcommand=${COMP_WORDS[1]}
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} candidates=
  COMPREPLY=()
  if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
    # After `--` comes the user's own command: a program's name, and then file names.
    [[ $previous != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  elif ((COMP_CWORD == 1)); then
    candidates="--help --version $("$program" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')"
  elif [[ $word == -* ]]; then
    candidates=$("$program" "$subcommand" --help 2>/dev/null | sed -n 's/^  \(-h,\)\?\(--[a-z-]\+\).*/\2/p')
  elif [[ $previous =~ ^--[a-z-]+$ ]]; then
    # The help lists the possible values of a flag in braces, as in {wall,simulated}.
    candidates=$("$program" "$subcommand" --help 2>/dev/null |
      sed -n "s/^  $previous [^ ]*{\([a-z,]*\)}.*/\1/p" | tr , ' ')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$candidates" -- "$word")
}
complete -o default -F _verbatim verbatim
