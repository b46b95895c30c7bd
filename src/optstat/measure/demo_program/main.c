#include <stdio.h>

#include "fade.h"

enum { PIXELS = 480 * 270 };
static uint8_t from[PIXELS], to[PIXELS], frame[PIXELS];

int main(void) {
  uint32_t sum = 0;
  fill_with_noise(from, PIXELS, 1);
  fill_with_noise(to, PIXELS, 2);
  for (int weight = 0; weight < 256; weight++) {
    blend(frame, from, to, PIXELS, (uint8_t)weight);
    sum = checksum(frame, PIXELS, sum);
  }
  printf("%08x\n", (unsigned)sum);
  return 0;
}
