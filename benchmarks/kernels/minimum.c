#include <stdint.h>

enum { N = 4000 };
static int32_t x[N];
int32_t result;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i * 7919 % 10007;
}

void optstat_run(void) {
  int32_t m = x[0];
  for (int i = 1; i < N; i++) m = x[i] < m ? x[i] : m;
  result = m;
}
