#include "fade.h"

/* Each step needs the one before it, so no level of optimisation helps much. */
uint32_t checksum(const uint8_t *pixels, size_t count, uint32_t sum) {
  for (size_t i = 0; i < count; i += 4)
    sum = (sum ^ pixels[i]) * 16777619u;
  return sum;
}
