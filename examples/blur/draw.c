#include "picture.h"

/* Fill the picture with noise. */
void draw(Picture *picture, unsigned seed) {
    for (unsigned y = 0; y < SIDE; y++)
        for (unsigned x = 0; x < SIDE; x++) {
            seed = seed * 1664525u + 1013904223u;
            picture->pixel[y][x] = seed >> 24;
        }
}
