#ifndef PICTURE_H
#define PICTURE_H

enum { SIDE = 256 };

typedef struct {
    unsigned char pixel[SIDE][SIDE];
} Picture;

void draw(Picture *picture, unsigned seed);
void smooth(Picture *to, const Picture *from);
unsigned checksum(const Picture *picture);

#endif
