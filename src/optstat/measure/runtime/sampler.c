/* The sampler runs a command, and notes where the threads of all its processes spend their CPU time.
 * Usage: sampler RESULTS COMMAND...
 *
 * Many times a second it stops each running thread with ptrace, and charges the CPU time that the thread has used
 * since its last sample to the place where it stands. Nothing is loaded into the program and it gets no signal, so
 * static programs and those with handlers or timers of their own are sampled like any other.
 *
 * RESULTS gets these lines, which hotspots/sampling.py reads:
 *   file NUMBER SIZE MTIME_NS PATH   a mapped file, or a name in brackets such as [kernel]
 *   sample NUMBER OFFSET NS          CPU time at an offset in that file
 *   cpu NS                           the command's whole CPU time, once it has ended
 *   error TEXT                       why nothing can be sampled here */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "stopped_thread.h"

enum {
  SHORTEST_STEP_NS = 800000,
  LONGEST_STEP_NS = 4000000,
  STEPS_IN_A_RUN = 2000,     /* A long run is sampled less often as it goes on. */
  LEAST_PROGRESS_NS = 25000, /* Being stopped and resumed takes a thread less than this. */
  MOST_DELAY_NS = 50000,     /* If this process wakes no later than this, its timer interrupted whatever ran. */
  IDLE_LOOKS = 16,           /* At each step, only about this many idle threads are looked at. */
  KEPT_MAPPINGS = 8,
  SYSCALL_STOP = SIGTRAP | 0x80,
};
enum { KERNEL, UNKNOWN }; /* These are the first two file numbers. */

struct file {
  char *path;
  int64_t size, mtime_ns;
};

struct mapping {
  uint64_t start, end, offset;
  int file;
};

struct usage {
  long long cpu_ns, turns; /* A turn is each time that a thread is given a processor. */
};

struct thread {
  struct thread *next;
  pid_t id;
  int state_file, clock_file;
  int64_t charged_ns; /* how much of its CPU time has gone into samples */
  int64_t seen_ns;    /* its CPU time when it was last seen asleep or stopped */
  int64_t resumed_at; /* the time at which it last went on after a stop */
  int is_idle;        /* whether it slept through the time between the last two looks at it */
  int is_asked_to_stop;
  long long turns_when_asked;
  int ran_until_asked; /* whether it had a processor from its last stop until the timer rang */
  int was_in_call;     /* whether its last sample at a fair place was in a system call */
  struct transfer transfer;
  struct mapping mappings[KEPT_MAPPINGS];
  unsigned mapping_count;
};

static FILE *out;
static struct thread *threads;
static struct file *files;
static int thread_count, file_count;

static _Noreturn void give_up(const char *what) {
  fprintf(out, "error %s: %s\n", what, strerror(errno));
  exit(1);
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Returns the number of a file, and announces the file if it is new. One that was written anew is another file. */
static int file_number(const char *path) {
  struct stat status;
  struct file file = {0};
  if (*path == '/' && !stat(path, &status))
    file = (struct file){0, status.st_size, status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec};
  for (int i = 0; i < file_count; i++)
    if (files[i].size == file.size && files[i].mtime_ns == file.mtime_ns && !strcmp(files[i].path, path)) return i;
  if (!(file.path = strdup(path)) || !(files = realloc(files, (file_count + 1) * sizeof file))) give_up("malloc");
  files[file_count] = file;
  fprintf(out, "file %d %lld %lld %s\n", file_count, (long long)file.size, (long long)file.mtime_ns, path);
  return file_count++;
}

/* Returns whether a mapping still holds the same file. After dlclose, another library may take its place. */
static int is_current(pid_t id, const struct mapping *mapping) {
  char link[96], target[PATH_MAX];
  sprintf(link, "/proc/%d/map_files/%llx-%llx", id, (unsigned long long)mapping->start,
          (unsigned long long)mapping->end);
  ssize_t length = readlink(link, target, sizeof target - 1);
  if (length < 0) return 0;
  target[length] = 0;
  return !strcmp(target, files[mapping->file].path);
}

/* Returns the mapping that holds an address of a stopped thread. */
static struct mapping mapping_at(struct thread *thread, uint64_t address) {
  for (struct mapping *kept = thread->mappings; kept < thread->mappings + KEPT_MAPPINGS; kept++)
    if (kept->start <= address && address < kept->end) {
      if (is_current(thread->id, kept)) return *kept;
      kept->end = 0;
    }
  static char *line;
  static size_t capacity;
  struct mapping found = {address, address, 0, UNKNOWN};
  FILE *maps = fdopen(open_of_thread(thread->id, "maps"), "r");
  while (maps && getline(&line, &capacity, maps) > 0) {
    unsigned long long start, end, offset;
    int name = 0;
    line[strcspn(line, "\n")] = 0;
    if (sscanf(line, "%llx-%llx %*s %llx %*s %*s %n", &start, &end, &offset, &name) < 3 || address >= end) continue;
    if (start > address) break;
    found = (struct mapping){start, end, offset, file_number(name && line[name] ? line + name : "[anonymous]")};
    thread->mappings[thread->mapping_count++ % KEPT_MAPPINGS] = found;
    break;
  }
  if (maps) fclose(maps);
  return found;
}

/* Returns what a thread has used so far, or -1 for each. The time is exact only while the thread is not running. */
static struct usage usage_of(const struct thread *thread) {
  char text[96] = {0};
  struct usage usage = {-1, -1};
  if (pread(thread->clock_file, text, sizeof text - 1, 0) > 0)
    sscanf(text, "%lld %*s %lld", &usage.cpu_ns, &usage.turns);
  return usage;
}

static int is_running(const struct thread *thread) {
  char text[96] = {0};
  char *name_end = pread(thread->state_file, text, sizeof text - 1, 0) > 0 ? strrchr(text, ')') : NULL;
  return name_end && name_end[2] == 'R';
}

/* Returns the record of a thread, which is made when the thread is first seen. */
static struct thread *thread_of(pid_t id) {
  struct thread *thread = threads;
  while (thread && thread->id != id) thread = thread->next;
  if (thread) return thread;
  if (!(thread = calloc(1, sizeof *thread))) give_up("malloc");
  thread->next = threads, thread->id = id, thread_count++;
  thread->state_file = open_of_thread(id, "stat"), thread->clock_file = open_of_thread(id, "schedstat");
  return threads = thread;
}

static void forget(pid_t id) {
  struct thread **link = &threads;
  while (*link && (*link)->id != id) link = &(*link)->next;
  struct thread *thread = *link;
  if (!thread) return;
  *link = thread->next, thread_count--;
  close(thread->state_file), close(thread->clock_file), free(thread);
}

/* Charges a stopped thread's CPU time since its last sample to the place where it stands. */
static void take_sample(struct thread *thread, const registers *state, int is_kernel) {
  struct usage usage = usage_of(thread);
  int64_t time = usage.cpu_ns, progress = time - thread->seen_ns;
  thread->seen_ns = time;
  /* A thread that only waited for a processor since it woke says nothing about where its time went. */
  if (progress < LEAST_PROGRESS_NS || time <= thread->charged_ns) return;
  /* A thread that had lost its processor stands where the scheduler chose, and that is often a system call. Such a
   * place is believed only if the last fair sample agrees. Otherwise the time waits for the next sample. */
  int is_fair = usage.turns == thread->turns_when_asked || thread->ran_until_asked;
  int is_call = is_in_call(thread->id, state);
  if (is_fair) thread->was_in_call = is_call;
  if (!is_kernel && is_call && !thread->was_in_call) return;
  uint64_t address = program_counter(state);
  struct mapping place = {address, address, 0, KERNEL};
  if (!is_kernel && !is_call && !is_after_fault(thread->id, state)) place = mapping_at(thread, address);
  fprintf(out, "sample %d %llu %lld\n", place.file, (unsigned long long)(address - place.start + place.offset),
          (long long)(time - thread->charged_ns));
  thread->charged_ns = time;
}

/* Asks each running thread to stop, as was due at a time. Those that sleep are left alone. */
static void interrupt_running(int64_t due) {
  static unsigned step;
  unsigned stride = 1 + thread_count / IDLE_LOOKS, place = step++;
  int is_on_time = now() - due < MOST_DELAY_NS;
  for (struct thread *thread = threads; thread; thread = thread->next) {
    int must_wait = ++place % stride && thread->is_idle;
    if (must_wait || thread->is_asked_to_stop || thread->transfer.stage) continue;
    struct usage usage = usage_of(thread);
    if (is_running(thread)) {
      int64_t without_processor = due - thread->resumed_at - (usage.cpu_ns - thread->seen_ns);
      thread->ran_until_asked = is_on_time && without_processor < MOST_DELAY_NS;
      thread->turns_when_asked = usage.turns, thread->is_idle = 0;
      thread->is_asked_to_stop = !ptrace(PTRACE_INTERRUPT, thread->id, 0, 0);
    } else {
      thread->is_idle = usage.cpu_ns == thread->seen_ns, thread->seen_ns = usage.cpu_ns;
    }
  }
}

/* Starts a thread's record anew after exec, which gives it new mappings and the id of its process. */
static void note_exec(pid_t id) {
  unsigned long former = id;
  ptrace(PTRACE_GETEVENTMSG, id, 0, &former);
  struct thread before = *thread_of(former);
  forget(former), forget(id);
  struct thread *thread = thread_of(id);
  thread->charged_ns = before.charged_ns, thread->seen_ns = before.seen_ns;
  thread->is_asked_to_stop = before.is_asked_to_stop;
}

/* Samples a thread that has stopped, if it was asked to, and lets it go on as if it never had. */
static void handle_stop(pid_t id, int status) {
  int event = status >> 16, signal = WSTOPSIG(status);
  if (event == PTRACE_EVENT_EXEC) note_exec(id);
  struct thread *thread = thread_of(id);
  registers state;
  if (!read_registers(id, &state)) return; /* It was killed meanwhile. */
  if (signal == SYSCALL_STOP) {
    take_sample(thread, &state, 1);
    advance_transfer(id, &thread->transfer, &state);
    signal = 0;
  } else {
    cancel_transfer(id, &thread->transfer, &state);
    if (thread->is_asked_to_stop) take_sample(thread, &state, event && event != PTRACE_EVENT_STOP);
    thread->is_asked_to_stop = 0;
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) { /* Job control stopped it, until SIGCONT. */
      ptrace(PTRACE_LISTEN, id, 0, 0);
      return;
    }
    if (event) signal = 0;
    if (!event || event == PTRACE_EVENT_STOP) undo_interruption(id, &thread->transfer, &state, signal);
  }
  thread->resumed_at = now();
  ptrace(thread->transfer.stage ? PTRACE_SYSCALL : PTRACE_CONT, id, 0, (long)signal);
}

/* Starts the command, traced together with all that it will start, and returns its process id. */
static pid_t start(char **command) {
  int gate[2];
  if (pipe2(gate, O_CLOEXEC)) give_up("pipe");
  pid_t child = fork();
  if (child < 0) give_up("fork");
  if (!child) {
    char go;
    close(gate[1]);
    if (read(gate[0], &go, 1) == 1) execvp(command[0], command), perror(command[0]);
    _exit(127);
  }
  long options = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                 PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC;
  if (ptrace(PTRACE_SEIZE, child, 0, options)) give_up("ptrace");
  if (usage_of(thread_of(child)).cpu_ns < 0) give_up("/proc/PID/schedstat");
  if (write(gate[1], "", 1) != 1) give_up("write");
  return child;
}

/* Prepares this process to wake on time and to watch many threads. The command inherits none of this. */
static void tune_self(void) {
  struct rlimit limit;
  if (!getrlimit(RLIMIT_NOFILE, &limit)) limit.rlim_cur = limit.rlim_max, setrlimit(RLIMIT_NOFILE, &limit);
  prctl(PR_SET_TIMERSLACK, 1);
  /* Since Linux 6.12, a task that asks for short slices gets a busy processor sooner. */
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline, period;
  } scheduling = {.size = sizeof scheduling, .nice = getpriority(PRIO_PROCESS, 0), .slice_ns = 100000};
  syscall(SYS_sched_setattr, 0, &scheduling, 0);
  /* A script may signal its whole process group, which this process is in. */
  sigset_t all;
  sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL);
}

/* Returns the time until the next sample. It is random, so that it cannot keep step with a program's loop. */
static int64_t next_step(int64_t elapsed) {
  int64_t step = SHORTEST_STEP_NS + elapsed / STEPS_IN_A_RUN;
  return (step < LONGEST_STEP_NS ? step : LONGEST_STEP_NS) * (0.5 + drand48());
}

/* Writes the command's CPU time, and ends this process in the way that the command ended. */
static _Noreturn void finish(int status, const struct rusage *usage) {
  long long seconds = usage->ru_utime.tv_sec + usage->ru_stime.tv_sec;
  fprintf(out, "cpu %lld\n", (seconds * 1000000 + usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000);
  if (fclose(out)) perror("sampler"), exit(1);
  if (WIFSIGNALED(status)) {
    sigset_t fatal;
    sigemptyset(&fatal), sigaddset(&fatal, WTERMSIG(status));
    raise(WTERMSIG(status)), sigprocmask(SIG_UNBLOCK, &fatal, NULL);
  }
  exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

int main(int count, char **words) {
  if (count < 3 || !(out = fopen(words[1], "we"))) return 2;
  pid_t command = start(words + 2);
  tune_self();
  file_number("[kernel]"), file_number("[unknown]");
  sigset_t stops;
  sigemptyset(&stops), sigaddset(&stops, SIGCHLD);
  int64_t started = now();
  srand48(started);
  for (int64_t due = started + next_step(0);;) {
    int status;
    struct rusage usage;
    pid_t id = wait4(-1, &status, __WALL | WNOHANG, &usage);
    if (id < 0) give_up("wait");
    if (id && WIFSTOPPED(status)) handle_stop(id, status);
    else if (id == command) finish(status, &usage);
    else if (id) forget(id);
    int64_t left = due - now();
    if (left <= 0) interrupt_running(due), due = now() + next_step(due - started);
    else if (!id) sigtimedwait(&stops, NULL, &(struct timespec){0, left});
  }
}
