#include <stdint.h>

enum { N = 4000 };
static int32_t index[N], x[N];
int64_t result;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) index[i] = i * 61 % N, x[i] = i;
}

void optstat_run(void) {
  int64_t sum = 0;
  for (int i = 0; i < N; i++) sum += x[index[i]];
  result = sum;
}
