/* C lets the compiler assume that these two pointers differ. In this program they do not. */
int overwrite(int *whole, float *fraction) {
    *whole = 1;
    *fraction = 0;
    return *whole;
}
