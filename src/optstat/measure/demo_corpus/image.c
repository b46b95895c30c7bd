#include "tilekit.h"

static uint8_t clamp(int value) { return value < 0 ? 0 : value > 255 ? 255 : (uint8_t)value; }

static int pixel_at(const Image *image, int x, int y) {
    x = x < 0 ? 0 : x >= image->width ? image->width - 1 : x;
    y = y < 0 ? 0 : y >= image->height ? image->height - 1 : y;
    return image->pixels[y * image->width + x];
}

void image_adjust(Image *image, int gain, int bias, int invert) {
    uint8_t *pixels = image->pixels;
    int count = image->width * image->height;
    for (int i = 0; i < count; i++) {
        int value = (pixels[i] * gain >> 8) + bias;
        pixels[i] = clamp(invert ? 255 - value : value);
    }
}

void image_blend(Image *into, const Image *from, int alpha) {
    uint8_t *out = into->pixels;
    const uint8_t *in = from->pixels;
    int count = into->width * into->height;
    for (int i = 0; i < count; i++)
        out[i] = (uint8_t)((out[i] * (256 - alpha) + in[i] * alpha) >> 8);
}

void image_blur(Image *into, const Image *from) {
    static const int weights[3] = {1, 2, 1};
    for (int y = 0; y < from->height; y++)
        for (int x = 0; x < from->width; x++) {
            int sum = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    sum += weights[dy + 1] * weights[dx + 1] * pixel_at(from, x + dx, y + dy);
            into->pixels[y * from->width + x] = (uint8_t)(sum / 16);
        }
}

void image_equalise(Image *image) {
    uint64_t below[256] = {0};
    size_t count = (size_t)image->width * (size_t)image->height;
    for (size_t i = 0; i < count; i++)
        below[image->pixels[i]]++;
    for (int level = 1; level < 256; level++)
        below[level] += below[level - 1];
    for (size_t i = 0; i < count; i++)
        image->pixels[i] = (uint8_t)(below[image->pixels[i]] * 255 / count);
}

uint8_t image_median(const Image *image, int x, int y) {
    int sorted[9];
    for (int taken = 0; taken < 9; taken++) {
        int value = pixel_at(image, x + taken % 3 - 1, y + taken / 3 - 1), place = taken;
        for (; place > 0 && sorted[place - 1] > value; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = value;
    }
    return (uint8_t)sorted[4];
}
