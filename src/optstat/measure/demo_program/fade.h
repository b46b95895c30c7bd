/* A small program for `optstat demo`: it cross-fades two pictures, and prints a checksum of the frames. */
#include <stddef.h>
#include <stdint.h>

void fill_with_noise(uint8_t *pixels, size_t count, uint32_t seed);
void blend(uint8_t *restrict frame, const uint8_t *from, const uint8_t *to, size_t count, uint8_t weight);
uint32_t checksum(const uint8_t *pixels, size_t count, uint32_t sum);
