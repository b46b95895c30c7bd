#include <stdio.h>

int overwrite(int *whole, float *fraction);

int main(void) {
    int cell;
    printf("%d\n", overwrite(&cell, (float *)&cell));
}
