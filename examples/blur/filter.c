#include "picture.h"

/* Replace each inner pixel by a weighted mean of itself and its four neighbours. */
void smooth(Picture *to, const Picture *from) {
    for (int y = 1; y < SIDE - 1; y++)
        for (int x = 1; x < SIDE - 1; x++) {
            int sum = 4 * from->pixel[y][x];
            sum += from->pixel[y][x - 1] + from->pixel[y][x + 1];
            sum += from->pixel[y - 1][x] + from->pixel[y + 1][x];
            to->pixel[y][x] = sum >> 3;
        }
}
