// This program is linked statically, so LD_PRELOAD has no effect on it. Tests check that Verbatim notices.
int main() { return 0; }
