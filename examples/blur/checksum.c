#include "picture.h"

/* Return the FNV-1a hash of the pixels. */
unsigned checksum(const Picture *picture) {
    unsigned hash = 2166136261u;
    for (unsigned y = 0; y < SIDE; y++)
        for (unsigned x = 0; x < SIDE; x++)
            hash = (hash ^ picture->pixel[y][x]) * 16777619u;
    return hash;
}
