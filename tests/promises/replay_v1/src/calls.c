static inline int twice(int x) { return 2 * x; }
int odd(int x) {
  return twice(x) + 1;
}
