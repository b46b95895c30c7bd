/* Preloaded into each process of a compile, this library logs the paths that the process asks for.
   compilers/watching.py reads the log, and says what the kinds of record mean. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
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

__attribute__((constructor)) static void started(void) {
  char program[4096] = ""; /* For a script, this is its interpreter. */
  syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
  asked('r', AT_FDCWD, (long)program);
  note('p', getpid(), "", (const char *)getauxval(AT_EXECFN));
  asked('r', AT_FDCWD, getauxval(AT_EXECFN));
}

/* Stand in for a function of the C library. Its arguments, a to f, are passed on as they are. */
#define WRAP(name, before, after)                                                            \
  long wrapped_##name(long, long, long, long, long, long) __asm__(#name);                    \
  long wrapped_##name(long a, long b, long c, long d, long e, long f) {                      \
    static long (*real)(long, ...);                                                          \
    if (!real) real = dlsym(RTLD_NEXT, #name);                                               \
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
PATH(chdir, 's', HERE, a) PATH(opendir, 'l', HERE, a) PATH64(scandir, 'l', HERE, a)
EXEC(execve, asked('s', HERE, a)) EXEC(execv, asked('s', HERE, a)) EXEC(execvp, searched(a))
SPAWN(posix_spawn, asked('s', HERE, b)) SPAWN(posix_spawnp, searched(b))
WRAP(localtime, note('t', 0, "", ""), ) WRAP(connect, note('u', 0, "", ""), )
