/* Preloaded into each process of a compile, this library logs the paths that the process asks for.
   compilers/watching.py reads the log, and says what the kinds of record mean. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Append "KIND NUMBER FOLDER/NAME\0" to the log. A log that cannot be completed is removed. */
static void note(char kind, long number, const char *folder, const char *name) {
  static char log[4096];
  if (!*log && getenv("OPTSTAT_WATCH_LOG")) strncpy(log, getenv("OPTSTAT_WATCH_LOG"), sizeof log - 1);
  char record[8300];
  int saved = errno, file = syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_APPEND | O_CLOEXEC);
  int size = 1 + snprintf(record, sizeof record, "%c %ld %.4096s%s%.4096s", kind, number, folder, *folder ? "/" : "", name);
  if (write(file, record, size) != size) unlink(log);
  close(file);
  errno = saved;
}

/* Log a path that is relative to the open folder `at`, with its inode, which is 0 if nothing is there. */
static void asked(char kind, int at, long path) {
  const char *name = (const char *)path;
  if (!name || !*name) return;
  char link[32] = "/proc/self/cwd", folder[4096] = "";
  struct statx facts;
  int saved = errno;
  if (at != AT_FDCWD) sprintf(link, "/proc/self/fd/%d", at);
  if (*name != '/' && syscall(SYS_readlinkat, AT_FDCWD, link, folder, sizeof folder - 1) < 0) kind = 'u';
  note(kind, syscall(SYS_statx, at, name, 0, STATX_INO, &facts) ? 0 : facts.stx_ino, folder, name);
  errno = saved;
}

/* Log each place on PATH where a program is looked for, up to the one that has it. */
static void searched(long program) {
  const char *name = (const char *)program, *rest = strchr(name, '/') ? NULL : getenv("PATH");
  for (char path[4096]; rest; rest = strchr(rest, ':') ? strchr(rest, ':') + 1 : NULL) {
    int length = strcspn(rest, ":");
    snprintf(path, sizeof path, "%.*s%s%s", length, rest, length ? "/" : "", name);
    asked('s', AT_FDCWD, (long)path);
    if (!syscall(SYS_faccessat, AT_FDCWD, path, X_OK)) break;
  }
}

/* The descriptor that the loader writes its report to, if it is one that a script may name, as in 3>&1. */
static int loader_file = -1;

static void find_loader_file(void) {
  char ending[48], link[32];
  int size = sprintf(ending, "/optstat-loaded.%d", getpid());
  for (int file = 3; file <= 9 && loader_file < 0; file++) {
    char path[4096] = "";
    sprintf(link, "/proc/self/fd/%d", file);
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 1);
    if (length >= size && !strcmp(path + length - size, ending)) loader_file = file;
  }
}

__attribute__((constructor)) static void started(void) {
  int saved = errno;
  find_loader_file();
  char program[4096] = ""; /* For a script, this is its interpreter. */
  syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
  asked('e', AT_FDCWD, (long)program);
  asked('d', AT_FDCWD, (long)".");
  note('p', getpid(), "", (const char *)getauxval(AT_EXECFN));
  asked('r', AT_FDCWD, getauxval(AT_EXECFN));
  errno = saved;
}

/* Return the C library's function. Before glibc 2.36, dlsym gives a realpath that cannot allocate. */
static void *original(const char *name) {
  int saved = errno;
  void *function = strcmp(name, "realpath") ? NULL : dlvsym(RTLD_NEXT, name, "GLIBC_2.3");
  if (!function) function = dlsym(RTLD_NEXT, name);
  errno = saved;
  return function;
}

/* Stand in for a function of the C library. Its arguments, a to f, are passed on as they are. */
#define WRAP(name, before, after)                                                            \
  long wrapped_##name(long, long, long, long, long, long) __asm__(#name);                    \
  long wrapped_##name(long a, long b, long c, long d, long e, long f) {                      \
    static long (*real)(long, ...);                                                          \
    if (!real) real = original(#name);                                                       \
    before;                                                                                  \
    long result = real(a, b, c, d, e, f);                                                    \
    after;                                                                                   \
    return result;                                                                           \
  }
#define PATH(name, kind, at, path) WRAP(name, asked(kind, at, path), )
#define PATH64(name, kind, at, path) PATH(name, kind, at, path) PATH(name##64, kind, at, path)
#define EXEC(name, search) WRAP(name, search; note('x', getpid(), "", (char *)a), note('f', getpid(), "", (char *)a))
#define SPAWN(name, search) WRAP(name, search, if (!(int)result && a) note('c', *(int *)a, "", (char *)b))
#define BY_FLAGS(flags) ((flags & O_ACCMODE) == O_WRONLY ? 'w' : (flags & (O_DIRECTORY | O_PATH)) == O_DIRECTORY ? 'l' : 'r')
#define BY_MODE(mode) (*(char *)mode == 'r' ? 'r' : 'w')
#define HERE AT_FDCWD

PATH64(open, BY_FLAGS(b), HERE, a) PATH64(openat, BY_FLAGS(c), a, b)
PATH(__open_2, BY_FLAGS(b), HERE, a) PATH(__open64_2, BY_FLAGS(b), HERE, a)
PATH(__openat_2, BY_FLAGS(c), a, b) PATH(__openat64_2, BY_FLAGS(c), a, b)
PATH64(fopen, BY_MODE(b), HERE, a) PATH64(freopen, BY_MODE(b), HERE, a)
PATH64(stat, 's', HERE, a) PATH64(lstat, 's', HERE, a) PATH64(fstatat, 's', a, b) PATH(statx, 's', a, b)
PATH64(__xstat, 's', HERE, b) PATH64(__lxstat, 's', HERE, b) PATH64(__fxstatat, 's', b, c)
PATH(access, 's', HERE, a) PATH(eaccess, 's', HERE, a) PATH(faccessat, 's', a, b) PATH(readlink, 's', HERE, a)
PATH(euidaccess, 's', HERE, a) PATH(readlinkat, 's', a, b) PATH(__readlink_chk, 's', HERE, a)
PATH(realpath, 's', HERE, a) PATH(__realpath_chk, 's', HERE, a) PATH(canonicalize_file_name, 's', HERE, a)
WRAP(chdir, asked('s', HERE, a), asked('d', HERE, (long)".")) WRAP(fchdir, , asked('d', HERE, (long)"."))
PATH(opendir, 'l', HERE, a) PATH64(scandir, 'l', HERE, a)
EXEC(execve, asked('s', HERE, a)) EXEC(execv, asked('s', HERE, a)) EXEC(execvp, searched(a))
EXEC(execvpe, searched(a))
SPAWN(posix_spawn, asked('s', HERE, b)) SPAWN(posix_spawnp, searched(b))
WRAP(localtime, note('t', 0, "", ""), ) WRAP(connect, note('u', 0, "", ""), )
#define DUP(name) WRAP(name, if ((int)b == loader_file) note('o', 0, "", ""), )
DUP(dup2) DUP(dup3)

/* These walk folders inside the C library, where no call can be logged. */
#define WALK(name) WRAP(name, note('g', 0, "", #name), )
WALK(glob) WALK(glob64) WALK(ftw) WALK(ftw64) WALK(nftw) WALK(nftw64) WALK(fts_open) WALK(fts64_open) WALK(wordexp)

/* Stand in for a function that takes a program's arguments as a list, by one that takes them as an array. */
#define EXEC_LIST(name, call)                                                                \
  int name(const char *path, const char *first, ...) {                                       \
    va_list rest;                                                                            \
    int count = 1;                                                                           \
    va_start(rest, first);                                                                   \
    while (va_arg(rest, char *)) count++;                                                    \
    va_end(rest);                                                                            \
    char *words[count + 1];                                                                  \
    words[0] = (char *)first;                                                                \
    va_start(rest, first);                                                                   \
    for (int i = 1; i <= count; i++) words[i] = va_arg(rest, char *);                        \
    int result = call;                                                                       \
    va_end(rest);                                                                            \
    return result;                                                                           \
  }
EXEC_LIST(execl, wrapped_execv((long)path, (long)words, 0, 0, 0, 0))
EXEC_LIST(execlp, wrapped_execvp((long)path, (long)words, 0, 0, 0, 0))
EXEC_LIST(execle, wrapped_execve((long)path, (long)words, (long)va_arg(rest, char **), 0, 0, 0))
