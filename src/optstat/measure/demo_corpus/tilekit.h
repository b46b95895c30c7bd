/* tilekit: filters grey images by a small script, and packs the result. */
#ifndef TILEKIT_H
#define TILEKIT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int width, height;
    uint8_t *pixels;
} Image;

void image_adjust(Image *image, int gain, int bias, int invert);
void image_blend(Image *into, const Image *from, int alpha);
void image_blur(Image *into, const Image *from);
void image_equalise(Image *image);
uint8_t image_median(const Image *image, int x, int y);

typedef struct {
    const char *key;
    double value;
} Entry;

typedef struct {
    Entry *entries;
    size_t capacity, count;
} Table;

int table_put(Table *table, const char *key, double value);
double *table_get(const Table *table, const char *key);
void table_remove(Table *table, const char *key);

int script_evaluate(const char *text, const Table *names, double *result);

size_t pack_runs(uint8_t *out, const uint8_t *in, size_t size);
size_t unpack_runs(uint8_t *out, size_t room, const uint8_t *in, size_t size);
void pack_deltas(uint8_t *row, size_t size);
uint32_t crc32(const uint8_t *data, size_t size);
uint32_t adler32(const uint8_t *data, size_t size);

#endif
