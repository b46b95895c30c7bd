/* These functions handle texts and files for stand_in.c. Its process is short-lived, so nothing is freed. */
#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

enum { CANNOT_START = 127 };

typedef struct {
  char **at;
  int count;
} Words;

static void fail(const char *what) {
  fprintf(stderr, "optstat's stand-in for the compiler: %s: %s\n", what, strerror(errno));
  exit(CANNOT_START);
}

static char *format(const char *pattern, ...) {
  va_list values;
  char *text;
  va_start(values, pattern);
  if (vasprintf(&text, pattern, values) < 0) fail("vasprintf");
  va_end(values);
  return text;
}

static void add(Words *words, const char *word) {
  if (!(words->at = realloc(words->at, (words->count + 2) * sizeof(char *)))) fail("realloc");
  words->at[words->count++] = (char *)word;
  words->at[words->count] = NULL;
}

static void add_all(Words *words, Words more) {
  for (int i = 0; i < more.count; i++) add(words, more.at[i]);
}

static int starts(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* Return whether `text` is one of the words in `list`. A word that ends in * matches any ending. */
static int among(const char *text, const char *list) {
  for (size_t length; *list; list += length + (list[length] == ' ')) {
    length = strcspn(list, " ");
    int is_open = list[length - 1] == '*';
    if (!strncmp(text, list, length - is_open) && (is_open || !text[length])) return 1;
  }
  return 0;
}

static int any_among(Words words, const char *list) {
  for (int i = 0; i < words.count; i++)
    if (among(words.at[i], list)) return 1;
  return 0;
}

static const char *base_name(const char *path) { return strrchr(path, '/') ? strrchr(path, '/') + 1 : path; }

static const char *suffix(const char *path) {
  const char *dot = strrchr(base_name(path), '.');
  return dot ? dot : "";
}

static char *with_suffix(const char *path, const char *ending) {
  return format("%.*s%s", (int)(strlen(path) - strlen(suffix(path))), path, ending);
}

static int is_below(const char *path, const char *folder) {
  return starts(path, folder) && (!path[strlen(folder)] || path[strlen(folder)] == '/');
}

/* Return the content of a regular file with a NUL after it, or NULL if there is no such file. */
static char *read_file(const char *path, size_t *size) {
  struct stat facts;
  if (stat(path, &facts) || !S_ISREG(facts.st_mode)) return NULL;
  FILE *stream = fopen(path, "rb");
  char *content = stream ? malloc(facts.st_size + 1) : NULL;
  if (content) content[ *size = fread(content, 1, facts.st_size, stream)] = 0;
  if (stream) fclose(stream);
  return content;
}

/* Copy a file, and return whether it was there. */
static int copy_file(const char *from, const char *to) {
  size_t size;
  char *content = read_file(from, &size);
  if (!content) return 0;
  FILE *stream = fopen(to, "wb");
  if (!stream || fwrite(content, 1, size, stream) != size || fclose(stream)) fail(to);
  free(content);
  return 1;
}

static int have_same_content(const char *one, const char *other) {
  size_t size, other_size;
  char *content = read_file(one, &size), *other_content = read_file(other, &other_size);
  int are_same = content && other_content && size == other_size && !memcmp(content, other_content, size);
  free(content);
  free(other_content);
  return are_same;
}

static char *hash_of(Words words) { /* FNV-1a */
  unsigned long long hash = 14695981039346656037ull;
  for (int i = 0; i < words.count; i++)
    for (size_t j = 0, length = strlen(words.at[i]); j <= length; j++)
      hash = (hash ^ (unsigned char)words.at[i][j]) * 1099511628211ull;
  return format("%016llx", hash);
}

static long long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ll + time.tv_nsec;
}
