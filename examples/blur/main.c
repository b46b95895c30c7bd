#include <stdio.h>
#include <stdlib.h>

#include "picture.h"

static Picture front, back;

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: blur PASSES\n", stderr);
        return 2;
    }
    draw(&front, 1);
    for (unsigned passes = strtoul(argv[1], NULL, 10); passes > 0; passes--) {
        smooth(&back, &front);
        front = back;
    }
    printf("%08x\n", checksum(&front));
    return 0;
}
