CC = gcc
CFLAGS = -O2 -g

blur: main.o draw.o filter.o checksum.o
	$(CC) $(CFLAGS) $^ -o $@
