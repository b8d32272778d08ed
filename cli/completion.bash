# shellcheck shell=bash
# Completion for verbatim. Flags and their choices come from --help, so they cannot fall behind.
_verbatim() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words=
  COMPREPLY=()
  if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
    [[ $before != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  elif ((COMP_CWORD == 1)); then
    words="--help --version $("$1" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')"
  elif [[ $word == -* ]]; then
    words=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  \(-h,\)\?\(--[a-z-]\+\).*/\2/p')
  elif [[ $before =~ ^--[a-z-]+$ ]]; then
    words=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n "s/^  $before [^ ]*{\([a-z,]*\)}.*/\1/p" | tr , ' ')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _verbatim verbatim
