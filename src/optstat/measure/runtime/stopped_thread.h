/* These functions read the registers of a thread that sampler.c has stopped, and hide the stop from the thread.
 *
 * A stop breaks into a system call as a signal does. The kernel repeats most such calls by itself, but a few return
 * EINTR, and a long read or write returns with only a part done. On x86-64 both are made good here. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

typedef struct user_regs_struct registers;

/* A transfer is a read or write that was cut short, and whose rest the thread is being made to do. */
struct transfer {
  enum { NO_TRANSFER, BEFORE_CALL, IN_CALL } stage;
  registers result; /* as the program's own call will return, with the bytes done so far */
  uint64_t asked;   /* the bytes of the call that is under way */
};

/* Opens one of a thread's files in /proc. */
static int open_of_thread(pid_t id, const char *name) {
  char path[64];
  sprintf(path, "/proc/%d/task/%d/%s", id, id, name);
  return open(path, O_RDONLY | O_CLOEXEC);
}

static uint64_t word_at(pid_t id, uint64_t address) { return ptrace(PTRACE_PEEKDATA, id, address, 0); }

#if defined(__x86_64__)

enum {
  RESTART_UNLESS_HANDLED = 514, /* The kernel's ERESTARTNOHAND becomes EINTR only if a signal handler runs. */
  RESUME_FLAG = 1 << 16,
  SEGMENT_OF_64_BIT_CODE = 0x33,
  SYSCALL_BYTES = 2,
  MEMORY_DEVICES = 1, /* the major number of /dev/zero and /dev/urandom */
};

static int read_registers(pid_t id, registers *state) { return !ptrace(PTRACE_GETREGS, id, 0, state); }
static void write_registers(pid_t id, const registers *state) { ptrace(PTRACE_SETREGS, id, 0, state); }
static uint64_t program_counter(const registers *state) { return state->rip; }
static int is_in_call(pid_t id, const registers *state) { return (void)id, (int64_t)state->orig_rax >= 0; }

/* Returns whether the kernel was handling a page fault for the thread when it was asked to stop. */
static int is_after_fault(pid_t id, const registers *state) {
  if (!(state->eflags & RESUME_FLAG)) return 0;
  /* A fault sets this flag, but so does an interrupt within `rep movs`, which faults only at the start of a page. */
  uint64_t code = word_at(id, state->rip);
  int prefix = code & 0xfe, opcode = (code >> 8 & 0xf0) == 0x40 ? code >> 16 & 0xf0 : code >> 8 & 0xf0;
  return prefix != 0xf2 || opcode != 0xa0 || state->rdi % 4096 < 64;
}

/* Returns whether the thread has a handler for a signal. */
static int handles(pid_t id, int signal) {
  char line[256];
  unsigned long long caught = ~0ULL;
  FILE *status = fdopen(open_of_thread(id, "status"), "r");
  while (status && fgets(line, sizeof line, status)) sscanf(line, "SigCgt: %llx", &caught);
  if (status) fclose(status);
  return caught >> (signal - 1) & 1;
}

static int is_memory_device(pid_t id, int descriptor) {
  char path[64];
  struct stat status;
  sprintf(path, "/proc/%d/fd/%d", id, descriptor);
  return !stat(path, &status) && S_ISCHR(status.st_mode) && major(status.st_rdev) == MEMORY_DEVICES;
}

/* Changes the registers of a call that has returned into those of a call for its next missing bytes. Returns how many
 * bytes that asks for, or 0 if the call is complete or is not of a kind that only a signal cuts short. */
static uint64_t call_for_rest(pid_t id, registers *call) {
  uint64_t done = call->rax, number = call->orig_rax;
  if ((int64_t)done <= 0 || call->cs != SEGMENT_OF_64_BIT_CODE) return 0;
  unsigned long long *buffer = &call->rsi, *size = &call->rdx;
  if (number == SYS_getrandom) {
    buffer = &call->rdi, size = &call->rsi;
  } else if (number == SYS_writev) {
    uint64_t part = call->rsi, end = part + call->rdx * sizeof(struct iovec), length = 0;
    for (; part < end && done >= (length = word_at(id, part + 8)); part += sizeof(struct iovec)) done -= length;
    if (part == end) return 0;
    number = SYS_write, *buffer = word_at(id, part), *size = length;
  } else if (number == SYS_read) {
    if (done >= *size || !is_memory_device(id, call->rdi)) return 0;
  } else if (number == SYS_recvfrom) {
    int waits_for_all = (call->r10 & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && !call->r8;
    if (!waits_for_all) return 0;
  } else if (number != SYS_write && number != SYS_sendto) {
    return 0;
  }
  if (done >= *size) return 0;
  call->rax = number, call->rip -= SYSCALL_BYTES, *buffer += done;
  return *size -= done;
}

/* Makes the thread do the rest of the call that `state` returns from, unless a handler for `signal` is to run. */
static void start_transfer(pid_t id, struct transfer *transfer, const registers *state, int signal) {
  registers call = *state;
  uint64_t asked = call_for_rest(id, &call);
  if (!asked || (signal && handles(id, signal))) return;
  *transfer = (struct transfer){BEFORE_CALL, *state, asked};
  write_registers(id, &call);
}

/* Follows a transfer into its call and out of it. The program then sees one call that did all the bytes. */
static void advance_transfer(pid_t id, struct transfer *transfer, const registers *state) {
  if (transfer->stage == BEFORE_CALL) {
    transfer->stage = IN_CALL;
    return;
  }
  registers result = transfer->result;
  if ((int64_t)state->rax > 0) result.rax += state->rax;
  transfer->stage = NO_TRANSFER;
  write_registers(id, &result);
  if (state->rax == transfer->asked) start_transfer(id, transfer, &result, 0);
}

/* Takes back a transfer whose call has not begun, since a signal came first. */
static void cancel_transfer(pid_t id, struct transfer *transfer, registers *state) {
  if (!transfer->stage) return;
  transfer->stage = NO_TRANSFER, *state = transfer->result;
  write_registers(id, state);
}

/* Makes good a system call that was broken off by a stop, or by a `signal` that only a traced thread would notice. */
static void undo_interruption(pid_t id, struct transfer *transfer, registers *state, int signal) {
  if (!is_in_call(id, state)) return;
  if ((int64_t)state->rax == -EINTR && state->orig_rax != SYS_close) {
    state->rax = -RESTART_UNLESS_HANDLED;
    write_registers(id, state);
  } else {
    start_transfer(id, transfer, state, signal);
  }
}

#elif defined(__aarch64__)

static int read_registers(pid_t id, registers *state) {
  return !ptrace(PTRACE_GETREGSET, id, NT_PRSTATUS, &(struct iovec){state, sizeof *state});
}

static uint64_t program_counter(const registers *state) { return state->pc; }

/* Returns whether the thread stands just after a system call, or at one that the kernel will repeat. */
static int is_in_call(pid_t id, const registers *state) {
  const uint32_t svc = 0xd4000001;
  uint64_t pair = word_at(id, state->pc - sizeof svc);
  return (uint32_t)pair == svc || pair >> 32 == svc;
}

#define is_after_fault(...) 0 /* The registers show no trace of one. */

/* A call's result overwrites its first argument here, so the call cannot be made again. */
#define advance_transfer(...) ((void)0)
#define cancel_transfer(...) ((void)0)
#define undo_interruption(...) ((void)0)

#else
#error "sampling needs Linux on x86-64 or AArch64"
#endif
