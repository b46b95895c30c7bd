/* This library is preloaded into a compiler. It counts the calls of malloc and its relatives, and on request puts the
 * time and the counts on each line with which LLVM announces a pass. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

/* probes/allocations.py and workers/figures.py depend on the order of these fields. */
struct tally {
  int64_t allocations, frees, bytes;
  int64_t cpu_ns;           /* of the processes that were counted to their end */
  int64_t other_allocators; /* processes whose memory does not come from here */
};

static struct tally own;
struct tally *optstat_tally = &own;

#define ADD(field, amount) __atomic_fetch_add(&optstat_tally->field, (amount), __ATOMIC_RELAXED)

static int64_t now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Counts an allocation of `size` bytes, if it succeeded, and returns its block. */
static void *counted(void *block, size_t size) {
  if (block) ADD(allocations, 1), ADD(bytes, size);
  return block;
}

void *malloc(size_t size) { return counted(__libc_malloc(size), size); }
void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size), count * size); }
void *memalign(size_t alignment, size_t size) { return counted(__libc_memalign(alignment, size), size); }
void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void **block, size_t alignment, size_t size) {
  if (!alignment || alignment % sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
  return (*block = memalign(alignment, size)) ? 0 : ENOMEM;
}

/* A realloc counts as a free and a new block of the whole size, as it does in valgrind's DHAT. */
void *realloc(void *block, size_t size) {
  ADD(frees, block != NULL);
  return counted(__libc_realloc(block, size), size);
}

void free(void *block) {
  ADD(frees, block != NULL);
  __libc_free(block);
}

/* Returns whether this process gets its memory elsewhere, such as from jemalloc, tcmalloc or mimalloc.
 * What the lookups themselves allocate is not counted. */
static int has_other_allocator(void) {
  Dl_info used, here;
  struct tally before = own;
  int is_other = !dladdr(dlsym(RTLD_DEFAULT, "optstat_tally"), &here) || !dladdr(dlsym(RTLD_DEFAULT, "calloc"), &used) ||
                 used.dli_fbase != here.dli_fbase || dlsym(RTLD_DEFAULT, "mallctl") ||
                 dlsym(RTLD_DEFAULT, "tc_malloc") || dlsym(RTLD_DEFAULT, "mi_malloc");
  dlerror();
  own = before;
  return is_other;
}

/* Moves the counts into the file named in OPTSTAT_TALLY, so that all processes of a compile add to one tally. */
__attribute__((constructor)) static void join_tally(void) {
  const char *path = getenv("OPTSTAT_TALLY");
  int file = path ? open(path, O_RDWR) : -1, is_other = has_other_allocator();
  struct tally *shared = file < 0 ? MAP_FAILED : mmap(NULL, sizeof own, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (file >= 0) close(file);
  if (shared != MAP_FAILED) {
    optstat_tally = shared;
    ADD(allocations, own.allocations), ADD(frees, own.frees), ADD(bytes, own.bytes);
  }
  ADD(other_allocators, is_other);
}

/* Adds this process's CPU time, from which optstat tells whether all of the compile's processes were counted. */
__attribute__((destructor)) static void leave_tally(void) { ADD(cpu_ns, now(CLOCK_PROCESS_CPUTIME_ID)); }

/* Stamped lines are gathered here: a system call for each piece would slow the pass that follows. */
static char lines[1 << 16];
static size_t held;
static int is_stamping, is_in_line;

static void flush(void) {
  syscall(SYS_write, STDERR_FILENO, lines, held);
  held = 0;
}

/* Appends text to the buffer for standard error. Text that is larger than the buffer is written at once. */
static void hold(const char *text, size_t size) {
  if (held + size > sizeof lines) flush();
  if (size > sizeof lines) syscall(SYS_write, STDERR_FILENO, text, size);
  else memcpy(lines + held, text, size), held += size;
}

/* Appends a stamp between tabs: the time, and the allocations, frees and bytes so far. */
static void stamp(int64_t time) {
  char text[96];
  struct tally *t = optstat_tally;
  hold(text, sprintf(text, "\t%lld %lld %lld %lld\t", (long long)time, (long long)t->allocations,
                     (long long)t->frees, (long long)t->bytes));
}

/* Turns the stamping of standard error on or off. workers/llvm.py calls this around the optimiser. */
void optstat_stamp_lines(int is_on) {
  is_stamping = is_on;
  flush();
}

/* Replaces write, to stamp each line of standard error. LLVM writes a line in pieces, and the line gets a stamp at both
 * ends, so that the work of announcing a pass is charged to no pass. */
ssize_t write(int file, const void *data, size_t size) {
  if (!is_stamping || file != STDERR_FILENO || !size) return syscall(SYS_write, file, data, size);
  if (!is_in_line) {
    stamp(now(CLOCK_MONOTONIC));
    if (held > sizeof lines / 2) flush();
  }
  is_in_line = ((const char *)data)[size - 1] != '\n';
  hold(data, size - !is_in_line);
  if (!is_in_line) stamp(now(CLOCK_MONOTONIC)), hold("\n", 1);
  return size;
}
