"""Small functions named `f`, in each of which one flag brings about a known cause."""

MIX = """static unsigned mix(unsigned x) { x ^= x >> 15; x *= 0x2c1b3c6d; x ^= x >> 12; return x * 0x297a2d39; }
unsigned f(unsigned a, unsigned b) {
  unsigned first = mix(a);
  return first + mix(b + 7);
}"""
ADD = """void f(float *RESTRICT a, const float *RESTRICT b, const int *RESTRICT at) {
  for (int i = 0; i < 1024; i++)
    a[i] += b[at[i]] * 2 + b[i];
}"""
ALIAS = """struct s { int n; };
void f(float *a, struct s *s) {
  for (int i = 0; i < s->n; i++)
    a[i] = a[i] * 2 + 1;
}"""
SUM = """long f(const long *a, long n) {
  long s = 0;
  for (long i = 0; i < n; i++)
    s = s * 3 + a[i];
  return s;
}"""
BRANCH = """void left(int), right(int);
void f(int n, int flag) {
  for (int i = 0; i < n; i++) {
    if (flag) left(i);
    else right(i);
  }
}"""
PRESSURE = "\n".join(
    [
        "void f(volatile long *p) {",
        *(f"long v{n} = p[{n}];" for n in range(13)),
        *(f"p[{n}] = v{(n + 5) % 13};" for n in range(13)),
        "}",
    ]
)
BUFFER = "void use(char *);\nint f(int n) { char b[64]; use(b); return b[n]; }"
LEAF = "int g(int);\nint f(int n) { return g(n) + 1; }"
SWITCH = "\n".join(
    [
        *(f"void c{n}(void);" for n in range(12)),
        "void f(int n) { switch (n) {",
        *(f"case {n}: c{n}(); break;" for n in range(12)),
        "}}",
    ]
)
