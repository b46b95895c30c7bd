/* The harness calls a kernel, and writes what it measured to a file as lines of "name value", which programs.py reads.
 * Each process gives one sample. Usage: PROGRAM check|profile|hotspots|cpu|wall RESULTS */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifndef COUNTER_TYPE
#define COUNTER_TYPE PERF_TYPE_HARDWARE
#endif

enum {
  BATCH_NS = 1000000, /* A batch lasts this long, since reading the thread's clock takes up to a microsecond. */
  MOST_BATCHES = 7,
  PATIENCE_NS = 20000000, /* After this much wall time, fewer and shorter batches are accepted. */
  PROFILE_NS = 60000000,
  HOTSPOTS_NS = 20000000, /* This is shorter, since it is spent in each of several layouts. */
  PROFILE_STEP_NS = 200000,
  MOST_ADDRESSES = 2048,
};

/* A kernel's functions and constants. All but `run` may be NULL. workers/jit.py fills in the same layout. */
struct kernel {
  void (*setup)(void);
  void (*run)(void);
  double (*check)(void);
  const uint64_t *flops;
  const uint64_t *moved_bytes;
};

int optstat_measure(const struct kernel *kernel, const char *mode, const char *path);

static int64_t now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Calls the kernel `calls` times. It keeps its symbol, so that throughput.py can leave this loop out of a profile. */
__attribute__((noinline)) void optstat_call(void (*run)(void), int64_t calls) {
  while (calls--) run();
}

/* Returns how many ns `calls` calls of the kernel take on `clock`. */
static int64_t time_calls(const struct kernel *kernel, clockid_t clock, int64_t calls) {
  int64_t start = now(clock);
  optstat_call(kernel->run, calls);
  return now(clock) - start;
}

/* Warms the kernel up, and returns how many calls make a batch that is long enough to time. */
static int64_t batch_size(const struct kernel *kernel, clockid_t clock) {
  if (time_calls(kernel, CLOCK_MONOTONIC, 1) >= 5 * PATIENCE_NS) return 1;
  for (int64_t calls = 1;; calls *= 2) {
    int64_t start = now(CLOCK_MONOTONIC);
    if (time_calls(kernel, clock, calls) >= BATCH_NS || now(CLOCK_MONOTONIC) - start >= PATIENCE_NS) return calls;
  }
}

/* Starts a hardware counter for the user code of this process. Returns its file descriptor, or -1. */
static int open_counter(uint64_t event) {
  struct perf_event_attr settings = {
      .type = COUNTER_TYPE,
      .size = sizeof settings,
      .config = event,
      .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
      .inherit = 1,
      .exclude_kernel = 1,
      .exclude_hv = 1,
  };
  return (int)syscall(SYS_perf_event_open, &settings, 0, -1, -1, 0);
}

/* Returns a counter's value. Returns 0 if it cannot be read or had to take turns with others, and so is an estimate. */
static uint64_t read_counter(int counter) {
  struct {
    uint64_t count, enabled, running;
  } reading;
  int is_read = counter >= 0 && read(counter, &reading, sizeof reading) == sizeof reading;
  return is_read && reading.running == reading.enabled ? reading.count : 0;
}

static int ascending(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* Times a few batches of calls. Writes the median batch's time, and the CPU times and counts of all batches. */
static void take_sample(const struct kernel *kernel, clockid_t clock, FILE *out) {
  static const char *const names[] = {"instructions", "cycles"};
  int counters[] = {open_counter(PERF_COUNT_HW_INSTRUCTIONS), open_counter(PERF_COUNT_HW_CPU_CYCLES)};
  if (counters[0] < 0 || counters[1] < 0) fprintf(out, "counter_errno %d\n", errno);
  int64_t calls = batch_size(kernel, clock), times[MOST_BATCHES];
  int batches = 0;

  int64_t start = now(CLOCK_MONOTONIC), own = now(CLOCK_THREAD_CPUTIME_ID), all = now(CLOCK_PROCESS_CPUTIME_ID);
  uint64_t before[] = {read_counter(counters[0]), read_counter(counters[1])};
  do times[batches++] = time_calls(kernel, clock, calls);
  while (batches < MOST_BATCHES && now(CLOCK_MONOTONIC) - start < PATIENCE_NS);
  uint64_t after[] = {read_counter(counters[0]), read_counter(counters[1])};
  all = now(CLOCK_PROCESS_CPUTIME_ID) - all;
  own = now(CLOCK_THREAD_CPUTIME_ID) - own;

  qsort(times, batches, sizeof *times, ascending);
  fprintf(out, "calls %lld\nbatch_ns %lld\n", (long long)calls, (long long)times[(batches - 1) / 2]);
  fprintf(out, "thread_ns %lld\nprocess_ns %lld\nbatches %d\n", (long long)own, (long long)all, batches);
  for (int i = 0; i < 2; i++)
    if (before[i] && after[i]) fprintf(out, "%s %llu\n", names[i], (unsigned long long)(after[i] - before[i]));
}

static volatile intptr_t addresses[MOST_ADDRESSES];
static volatile sig_atomic_t address_count;

/* Handles the profiling signal by recording the address of the instruction that it interrupted. */
static void note_address(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info, (void)context;
#if defined(__x86_64__)
  if (address_count < MOST_ADDRESSES) addresses[address_count++] = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
  if (address_count < MOST_ADDRESSES) addresses[address_count++] = ((ucontext_t *)context)->uc_mcontext.pc;
#endif
}

/* Writes where each file of code lies, in distances from optstat_measure. */
static void write_mappings(FILE *out) {
  char line[4400], access[5], path[4096];
  unsigned long long start, end, offset, anchor = (uintptr_t)optstat_measure;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (maps && fgets(line, sizeof line, maps))
    if (sscanf(line, "%llx-%llx %4s %llx %*s %*s %4095[^\n]", &start, &end, access, &offset, path) == 5 &&
        access[2] == 'x' && start < UINT64_C(1) << 62)
      fprintf(out, "mapping %lld %lld %llu %s\n", (long long)(start - anchor), (long long)(end - anchor), offset, path);
  if (maps) fclose(maps);
}

/* Samples where the kernel spends its time, for `duration` ns or one batch. Writes each address as a distance from
 * optstat_measure, since the program may be loaded anywhere, and the number and the time of all calls. */
static void profile(const struct kernel *kernel, int64_t duration, FILE *out) {
  struct sigaction action = {.sa_sigaction = note_address, .sa_flags = SA_SIGINFO | SA_RESTART};
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
  timer_t timer;
  int64_t start = now(CLOCK_MONOTONIC), calls = batch_size(kernel, CLOCK_MONOTONIC), batches = 0, spent = 0;
  /* The samples of a slow call must last until its end, even if it takes far longer than the first one did. */
  int64_t step = PROFILE_STEP_NS + (now(CLOCK_MONOTONIC) - start) / (MOST_ADDRESSES / 8);
  struct timespec period = {step / 1000000000, step % 1000000000};
  if (sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer)) return;
  timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
  int64_t cpu = now(CLOCK_THREAD_CPUTIME_ID);
  for (; spent < duration; batches++) spent += time_calls(kernel, CLOCK_MONOTONIC, calls);
  cpu = now(CLOCK_THREAD_CPUTIME_ID) - cpu;
  timer_delete(timer);
  fprintf(out, "calls %lld\ncpu_ns %lld\nwall_ns %lld\n", (long long)(calls * batches), (long long)cpu, (long long)spent);
  for (int i = 0; i < address_count; i++)
    fprintf(out, "address %lld\n", (long long)(addresses[i] - (intptr_t)optstat_measure));
  write_mappings(out);
}

/* Returns the number of threads plus two, for "." and "..". Only differences between two counts are used. */
static int thread_count(void) {
  int count = 0;
  DIR *threads = opendir("/proc/self/task");
  while (threads && readdir(threads)) count++;
  if (threads) closedir(threads);
  return count;
}

/* Calls the kernel once, and writes its result, its constants and how many threads it has started. */
static void check(const struct kernel *kernel, int threads_before, FILE *out) {
  optstat_call(kernel->run, 1);
  fprintf(out, "new_threads %d\n", thread_count() - threads_before);
  if (kernel->check) {
    double digest = kernel->check();
    int64_t bits; /* Printing the double itself would depend on any locale that the kernel has set. */
    memcpy(&bits, &digest, sizeof bits);
    fprintf(out, "check_bits %lld\n", (long long)bits);
  }
  if (kernel->flops) fprintf(out, "flops %llu\n", (unsigned long long)*kernel->flops);
  if (kernel->moved_bytes) fprintf(out, "moved_bytes %llu\n", (unsigned long long)*kernel->moved_bytes);
}

/* Sets the kernel up, measures it in `mode`, and writes the results to `path`. Returns an exit status.
 * The last line is "done 1", which shows that the kernel did not end the process itself. */
int optstat_measure(const struct kernel *kernel, const char *mode, const char *path) {
  FILE *out = fopen(path, "w");
  if (!out || !kernel->run) {
    fprintf(stderr, "error: %s\n", out ? "the kernel has no optstat_run with C linkage" : strerror(errno));
    return 1;
  }
  int is_check = !strcmp(mode, "check"), nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDOUT_FILENO);
  if (!is_check) dup2(nowhere, STDERR_FILENO);

  int threads = thread_count();
  if (kernel->setup) kernel->setup();
  if (is_check) check(kernel, threads, out);
  else if (!strcmp(mode, "profile")) profile(kernel, PROFILE_NS, out);
  else if (!strcmp(mode, "hotspots")) profile(kernel, HOTSPOTS_NS, out);
  else take_sample(kernel, strcmp(mode, "wall") ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, out);
  fprintf(out, "done 1\n");
  return fclose(out) != 0;
}

/* These symbols are weak, so that any which the kernel does not define is NULL. */
__attribute__((weak)) void optstat_setup(void), optstat_run(void);
__attribute__((weak)) double optstat_check(void);
__attribute__((weak)) extern const uint64_t optstat_flops, optstat_moved_bytes;

int main(int count, char **words) {
  struct kernel kernel = {optstat_setup, optstat_run, optstat_check, &optstat_flops, &optstat_moved_bytes};
  return count == 3 ? optstat_measure(&kernel, words[1], words[2]) : 2;
}
