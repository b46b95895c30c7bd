#include <stdint.h>

enum { N = 4000 };
enum { SIDE = 60 };
static float x[N];
float y[N];

void optstat_setup(void) {
  for (int i = 0; i < N; i++) x[i] = i;
}

void optstat_run(void) {
  for (int i = 0; i < SIDE; i++)
    for (int j = 0; j < SIDE; j++) y[j * SIDE + i] = x[i * SIDE + j];
}
