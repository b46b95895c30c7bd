/* Run one workload, and write down its times, its peak memory and digests of what it printed.
 *
 *   stopwatch FIGURES KEPT KEEP_FROM KEEP_BYTES PROGRAM [ARGUMENT...]
 *
 * The file FIGURES gets a line "block DIGEST" for each MiB of standard output, and then a line "NAME VALUE" for
 * each figure. The file KEPT gets KEEP_BYTES of that output, from the offset KEEP_FROM on. The start of the
 * workload's standard error is passed on.
 *
 * This is C because a process starts with its parent's peak memory, and pays for letting go of its parent's
 * pages. Timeouts are left to the launcher, which runs this.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

enum { BLOCK_BYTES = 1 << 20, KEPT_ERROR_BYTES = 1 << 15, BUSY_BYTES = 1 << 15, NAP_NS = 1000000 };
enum { OWN_FAULT = 125, CANNOT_START = 127 };

/* What the child had used when it was about to become the workload. It shares this with its parent. */
struct start {
    int64_t wall_ns, cpu_ns, peak_bytes;
};

static FILE *figures, *kept;
static uint64_t block[BLOCK_BYTES / sizeof(uint64_t)];
static uint64_t printed, keep_from, keep_bytes, error_bytes;

static void fail(const char *what) {
    perror(what);
    exit(OWN_FAULT);
}

static int64_t now_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static int64_t as_ns(struct timeval time) { return (time.tv_sec * INT64_C(1000000) + time.tv_usec) * 1000; }

static int64_t peak_bytes(const struct rusage *usage) {
#ifdef __APPLE__
    return usage->ru_maxrss;
#else
    return usage->ru_maxrss * INT64_C(1024);
#endif
}

/* Write the digest of the first `size` bytes of the block. Each step can be undone, so a change in one word
 * always shows. */
static void digest_block(size_t size) {
    size_t words = (size + 7) / 8;
    uint64_t digest = size;
    memset((char *)block + size, 0, words * 8 - size);
    for (size_t index = 0; index < words; index++) {
        digest = (digest ^ block[index]) * UINT64_C(0x9e3779b97f4a7c15);
        digest ^= digest >> 29;
    }
    fprintf(figures, "block %" PRIu64 "\n", digest);
}

/* Read once from the workload's standard output, and return how many bytes came. */
static size_t read_output(int descriptor) {
    size_t filled = printed % BLOCK_BYTES;
    ssize_t count = read(descriptor, (char *)block + filled, BLOCK_BYTES - filled);
    if (count <= 0) return 0;
    uint64_t end = printed + count;
    uint64_t first = printed > keep_from ? printed : keep_from;
    uint64_t last = end < keep_from + keep_bytes ? end : keep_from + keep_bytes;
    if (first < last) fwrite((char *)block + first % BLOCK_BYTES, 1, last - first, kept);
    printed = end;
    if (printed % BLOCK_BYTES == 0) digest_block(BLOCK_BYTES);
    return count;
}

/* Read once from the workload's standard error, and return how many bytes came. */
static size_t read_errors(int descriptor) {
    static char text[1 << 16];
    ssize_t count = read(descriptor, text, sizeof text);
    if (count <= 0) return 0;
    if (error_bytes < KEPT_ERROR_BYTES) fwrite(text, 1, count, stderr);
    error_bytes += count;
    return count;
}

static void open_pipe(int ends[2]) {
    if (pipe(ends)) fail("pipe");
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
#ifdef F_SETPIPE_SZ
    fcntl(ends[0], F_SETPIPE_SZ, BLOCK_BYTES);
#endif
}

static void become_workload(char **argv, int output, int errors, const sigset_t *mask, struct start *start) {
    struct rusage usage;
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    sigprocmask(SIG_SETMASK, mask, NULL);
    getrusage(RUSAGE_SELF, &usage);
    start->peak_bytes = peak_bytes(&usage);
    start->cpu_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);
    start->wall_ns = now_ns(CLOCK_MONOTONIC);
    execvp(argv[0], argv);
    fprintf(stderr, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(CANNOT_START);
}

/* Reap the children that have ended, and return whether `workload` is among them. */
static int has_ended(pid_t workload, int *status) {
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) > 0;)
        if (ended == workload) return 1;
    return 0;
}

/* Kill and reap the processes that the workload left, so that their time counts, and return how many ran. */
static int kill_leftovers(void) {
    char path[64];
    int count = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/children", (int)getpid());
    for (;;) {
        while (waitpid(-1, NULL, WNOHANG) > 0) continue;
        FILE *children = fopen(path, "r");
        int child, is_found = children && fscanf(children, "%d", &child) == 1;
        if (children) fclose(children);
        if (!is_found || kill(child, SIGKILL)) return count;
        waitpid(child, NULL, 0);
        count++;
    }
}

static void wake(int number) { (void)number; }

int main(int argc, char **argv) {
    if (argc < 6) return OWN_FAULT;
    if (!(figures = fopen(argv[1], "we"))) fail(argv[1]);
    if (!(kept = fopen(argv[2], "we"))) fail(argv[2]);
    keep_from = strtoull(argv[3], NULL, 10);
    keep_bytes = strtoull(argv[4], NULL, 10);
    struct start *start = mmap(NULL, sizeof *start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (start == MAP_FAILED) fail("mmap");
    int output[2], errors[2], status;
    open_pipe(output);
    open_pipe(errors);
#ifdef __linux__
    prctl(PR_SET_CHILD_SUBREAPER, 1);
#endif

    /* A script may signal its whole process group, as with `kill 0`. */
    sigset_t blocked, original;
    sigfillset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, &original);
    sigdelset(&blocked, SIGCHLD);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake}, NULL);

    pid_t workload = fork();
    if (workload < 0) fail("fork");
    if (workload == 0) become_workload(argv + 5, output[1], errors[1], &original, start);

    /* Waiting on the pipes would make the workload pay for a wake-up with each line that it prints. So they
     * are emptied between naps, which the end of a child cuts short. Only a flood is waited for. */
    while (!has_ended(workload, &status)) {
        size_t count = read_output(output[0]) + read_errors(errors[0]);
        fd_set pipes;
        FD_ZERO(&pipes);
        if (count == 0 || count >= BUSY_BYTES) {
            FD_SET(output[0], &pipes);
            FD_SET(errors[0], &pipes);
        }
        pselect(errors[0] + 1, &pipes, NULL, NULL, count ? &(struct timespec){0, NAP_NS} : NULL, &blocked);
    }
    int64_t wall_ns = now_ns(CLOCK_MONOTONIC) - start->wall_ns;

    int leftovers = kill_leftovers();
    while (read_output(output[0]) + read_errors(errors[0])) continue;
    if (printed % BLOCK_BYTES) digest_block(printed % BLOCK_BYTES);
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    fprintf(figures, "returncode %d\n", WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    fprintf(figures, "wall_ns %" PRId64 "\n", wall_ns);
    fprintf(figures, "cpu_ns %" PRId64 "\n", as_ns(usage.ru_utime) + as_ns(usage.ru_stime) - start->cpu_ns);
    fprintf(figures, "peak_bytes %" PRId64 "\n", peak_bytes(&usage));
    fprintf(figures, "inherited_bytes %" PRId64 "\n", start->peak_bytes);
    fprintf(figures, "printed_bytes %" PRIu64 "\n", printed);
    fprintf(figures, "leftovers %d\n", leftovers);
    if (ferror(kept) || fclose(kept)) fail(argv[2]);
    if (ferror(figures) || fclose(figures)) fail(argv[1]);
    return 0;
}
