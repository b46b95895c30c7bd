#include "fade.h"

void fill_with_noise(uint8_t *pixels, size_t count, uint32_t seed) {
  for (size_t i = 0; i < count; i++) {
    seed = seed * 1664525u + 1013904223u;
    pixels[i] = (uint8_t)(seed >> 24);
  }
}

/* The pixels are independent, so a compiler can work on many at once. */
void blend(uint8_t *restrict frame, const uint8_t *from, const uint8_t *to, size_t count, uint8_t weight) {
  for (size_t i = 0; i < count; i++)
    frame[i] = (uint8_t)((from[i] * (255 - weight) + to[i] * weight) >> 8);
}
