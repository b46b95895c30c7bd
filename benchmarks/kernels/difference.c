#include <stdint.h>

enum { N = 4000 };
static uint8_t x[N], y[N];
int result;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i * 37, y[i] = i * 11;
}

void optstat_run(void) {
  int sum = 0;
  for (int i = 0; i < N; i++) sum += x[i] > y[i] ? x[i] - y[i] : y[i] - x[i];
  result = sum;
}
