#include <stdint.h>

enum { N = 4000 };
static double x[N], y[N];
double z[N];

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i, y[i] = i % 9 + 1;
}

void optstat_run(void) {
  for (int i = 0; i < N; i++) z[i] = x[i] / y[i] + 1;
}
