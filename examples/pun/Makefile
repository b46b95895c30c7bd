app: main.o punned.o
	$(CC) $^ -o $@
