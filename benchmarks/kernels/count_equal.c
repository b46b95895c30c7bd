#include <stdint.h>

enum { N = 4000 };
static int16_t x[N];
int result;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i % 11;
}

void optstat_run(void) {
  int count = 0;
  for (int i = 0; i < N; i++) count += x[i] == 7;
  result = count;
}
