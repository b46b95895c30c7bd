/* This program stands in for a compiler during a build. It applies a system, and records compiles and links.

   TOOLS, a folder, is defined when it is built. Its settings are in TOOLS/settings/NAME, for the name by
   which it was called, and each record is a folder in TOOLS/records. Settings and records are lists of
   fields: a letter, a text and a NUL. stand_in.py says what the letters of the settings mean, and records.py
   those of the records. */
#include "stand_in_arguments.h"

enum { LONGEST_COMMAND = 120000 };

static char *new_record(void) {
  return format("%s/records/%lld-%d", TOOLS, now(CLOCK_MONOTONIC), (int)getpid());
}

static void put(FILE *call, char letter, const char *text) { fprintf(call, "%c%s%c", letter, text, 0); }

static void put_all(FILE *call, char letter, Words words) {
  for (int i = 0; i < words.count; i++) put(call, letter, words.at[i]);
}

static FILE *begin_call(const char *record, const char *kind, const char *product) {
  FILE *call = fopen(format("%s/call", record), "wb");
  if (!call) fail(record);
  put(call, 'k', kind);
  put(call, 'c', directory);
  put(call, 'o', product);
  put_all(call, 'd', settings['d']);
  return call;
}

static void end_call(FILE *call) {
  put(call, 'z', format("%lld", now(CLOCK_MONOTONIC)));
  if (fclose(call)) fail("writing a record");
}

/* Return the driver and `words`, which go to a response file in the folder `record` if they are too long. */
static Words command_of(Words words, const char *record) {
  Words command = {0};
  size_t size = 0;
  add_all(&command, settings['d']);
  for (int i = 0; i < words.count; i++) size += strlen(words.at[i]) + 1;
  if (size < LONGEST_COMMAND || !record) return add_all(&command, words), command;
  char *word = format("@%s/arguments", record);
  FILE *stream = fopen(word + 1, "w");
  if (!stream) fail(word + 1);
  for (int i = 0; i < words.count; i++, fputc('\n', stream))
    for (char *c = words.at[i]; *c; c++) fprintf(stream, isalnum((unsigned char)*c) ? "%c" : "\\%c", *c);
  if (fclose(stream)) fail(word + 1);
  return add(&command, word), command;
}

/* Run a command and return what it used, or end as it did if it fails. With `messages`, keep its errors there
 * too. */
static struct rusage run(Words command, const char *messages) {
  posix_spawn_file_actions_t actions;
  struct rusage usage;
  pid_t child;
  int status;
  size_t size;
  posix_spawn_file_actions_init(&actions);
  if (messages) posix_spawn_file_actions_addopen(&actions, 2, messages, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if ((errno = posix_spawnp(&child, command.at[0], &actions, NULL, command.at, environ))) fail(command.at[0]);
  while (wait4(child, &status, 0, &usage) < 0)
    if (errno != EINTR) fail("wait4");
  char *printed = messages ? read_file(messages, &size) : NULL;
  if (printed) fwrite(printed, 1, size, stderr);
  if (WIFSIGNALED(status)) signal(WTERMSIG(status), SIG_DFL), raise(WTERMSIG(status));
  if (status) exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
  return usage;
}

static long long cpu_ns(struct rusage usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000ll +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000ll;
}

/* Return a hash of a compile's arguments, its driver, its directory and the variables that it heeds. */
static char *key_of(Words words) {
  Words facts = {0};
  add(&facts, directory), add_all(&facts, settings['d']), add_all(&facts, words);
  for (char **variable = environ; *variable; variable++)
    if (among(*variable,
              "PATH=* CPATH=* C_INCLUDE_PATH=* CPLUS_INCLUDE_PATH=* SOURCE_DATE_EPOCH=* COMPILER_PATH=* "
              "CCC_* GCC_*"))
      add(&facts, *variable);
  return hash_of(facts);
}

/* If an earlier build made the compile `key` from files that are still the same, make its record this one. */
static int reuse(const char *key, const char *record, const char *object) {
  size_t size;
  char *earlier = format("%s/earlier/%s", TOOLS, key),
       *checks = read_file(format("%s/checks", earlier), &size);
  if (!checks) return 0;
  for (char *input = checks, *kept; input < checks + size; input = kept + strlen(kept) + 1)
    if (!have_same_content(input, kept = input + strlen(input) + 1)) return 0;
  return !rename(earlier, record) && copy_file(format("%s/object", record), object);
}

/* Put the profile that training made for `object` where gcc looks for it, which is beside the object. */
static void provide_profile(const char *object) {
  char *profile = with_suffix(absolute(object), ".gcda");
  char *folder = realpath(format("%.*s", (int)(base_name(profile) - profile), profile), NULL);
  if (folder) copy_file(format("%s/profiles%s/%s", TOOLS, folder, base_name(profile)), profile);
}

/* Compile one source to `object`, and record that. `target` is the file that the build asked for. */
static void compile(Argument source, const char *object, const char *target) {
  int is_plain = source.language ? among(source.language, "assembler ir cpp-output c++-cpp-output")
                                 : among(suffix(source.text), ".s .i .ii .ll");
  int lists = has_option("lists") && !is_plain;
  Words own = {0}, applied = system_flags(&source, 0), words = {0};
  for (Argument *argument = arguments; argument < arguments + argument_count; argument++)
    if (argument->role == FLAG || argument->role == VALUE || (argument->role == LISTING_FLAG && !lists))
      add_tolerable(&own, *argument);
  if (source.language) add(&own, "-x"), add(&own, source.language);
  add_all(&words, own), add(&words, "-c"), add(&words, source.text), add(&words, "-o"), add(&words, object);
  add_all(&words, applied), add_all(&words, settings['q']);
  /* Under LTO the code is made by the link, so a compile has no frames to report. */
  int has_frames =
      settings['s'].count && !any_among(words, "-flto*") && !among(suffix(source.text), ".s .S .sx");
  int is_graph = any_among(settings['s'], "-fcallgraph-info*");
  int wants_frames = any_among(words, is_graph ? "-fcallgraph-info*" : "-fstack-usage");
  char *frames = with_suffix(object, is_graph ? ".ci" : ".su");
  if (has_frames) add_all(&words, settings['s']);

  char *key = key_of(words), *record = new_record(), *inputs = format("%s/optstat-inputs.d", record);
  long long began = now(CLOCK_REALTIME), wall = 0;
  struct rusage usage = {0};
  int is_reused = reuse(key, record, object);
  if (!is_reused) {
    if (mkdir(record, 0777)) fail(record);
    if (lists) add(&words, "-MD"), add(&words, "-MF"), add(&words, inputs);
    if (has_option("trained")) provide_profile(object);
    setenv("OPTSTAT_REPORT", format("%s/report", record), 1);
    char *messages = any_among(words, "-fprofile-use* -fprofile-instr-use* -fbranch-probabilities")
                         ? format("%s/messages", record)
                         : NULL;
    Words command = command_of(words, record);
    wall = now(CLOCK_MONOTONIC);
    usage = run(command, messages);
    wall = now(CLOCK_MONOTONIC) - wall;
    unsetenv("OPTSTAT_REPORT");
    copy_file(object, format("%s/object", record)); /* The build may change or remove its own. */
    char *kept_frames = format("%s/frames%s", record, suffix(frames));
    if (has_frames && (wants_frames || rename(frames, kept_frames))) copy_file(frames, kept_frames);
  }
  if (lists && wants_listing) copy_file(inputs, listing ? listing : with_suffix(target, ".d"));

  FILE *call = begin_call(record, is_reused ? "reused" : "compile", object);
  put(call, 's', source.text);
  put(call, 'h', key);
  put(call, 'b', format("%lld", began));
  put_all(call, 'a', own);
  put_all(call, 'f', applied);
  put(call, 't', format("%lld %lld %ld", wall, cpu_ns(usage), usage.ru_maxrss));
  end_call(call);
}

/* Return a path for the object of a source that the build compiles and links in one call. It is the same in
   every build, since gcc names a profile after it. */
static char *own_object(int index, const char *program) {
  Words facts = {0};
  add(&facts, absolute(program)), add(&facts, arguments[index].text);
  mkdir(settings['j'].at[0], 0777);
  char *folder = format("%s/%s", settings['j'].at[0], hash_of(facts));
  mkdir(folder, 0777);
  return format("%s/%s", folder, with_suffix(base_name(arguments[index].text), ".o"));
}

/* Compile the call's sources one by one, then link, and record each step. */
static void link_program(void) {
  const char *program = output ? output : "a.out";
  Words words = {0}, variables = {0};
  for (int i = 0; i < argument_count; i++) {
    Argument argument = arguments[i];
    if (argument.role == SOURCE) compile(arguments[i], argument.text = own_object(i, program), program);
    if (among(argument.text, "-MT -MQ") && argument.role == FLAG) i++;
    else if (argument.role != DROPPED && argument.role != LISTING_FLAG &&
             !among(argument.text, "-MP -MT* -MQ*"))
      add_tolerable(&words, argument);
  }
  add(&words, "-o"), add(&words, program), add_all(&words, system_flags(NULL, 1)),
      add_all(&words, settings['q']);
  char *record = new_record();
  if (mkdir(record, 0777)) fail(record);
  struct rusage usage = run(command_of(words, record), NULL);
  /* Hard links keep the inputs that the build then removes, and tell where it moves the output. */
  for (int i = 0; i < words.count; i++)
    if (among(suffix(words.at[i]), ".o .lo .obj .rlib")) link(words.at[i], format("%s/input-%d", record, i));
  /* A compiler for Windows adds .exe to a name that has no suffix. */
  const char *with_exe = output ? format("%s.exe", output) : "a.exe";
  if (access(program, F_OK) && !access(with_exe, F_OK)) program = with_exe;
  struct stat facts = {0};
  if (link(program, format("%s/output", record)) == 0) stat(program, &facts);
  for (char **variable = environ; *variable; variable++) add(&variables, *variable);
  FILE *call = begin_call(record, "link", program);
  put_all(call, 'a', words);
  put_all(call, 'e', variables);
  put(call, 't', format("%lld", cpu_ns(usage)));
  put(call, 'i', format("%llu", (unsigned long long)facts.st_ino));
  end_call(call);
}

/* Become the real tool, for a call that is not recorded. */
static void pass_on(Words given) {
  Words words = {0};
  const Argument *source = NULL;
  for (int i = 0; i < argument_count; i++) {
    if (source_count) add_tolerable(&words, arguments[i]);
    if (arguments[i].role == SOURCE) source = &arguments[i];
  }
  if (!source_count) add_all(&words, given);
  int asks_version = given.count == 1 && among(given.at[0], "-v -V --version");
  if (given.count && !asks_version)
    add_all(&words, system_flags(source, !only_compiles && !any_among(given, "-E -S -M -MM -fsyntax-only")));
  Words command = command_of(words, NULL);
  execvp(command.at[0], command.at);
  fail(command.at[0]);
}

/* Stop a call that would write to the user's own project, as after a `cd` to its absolute path. */
static void protect_project(void) {
  const char *written = output ? absolute(output) : directory;
  if (!is_below(written, settings['p'].at[0]) || is_below(written, settings['h'].at[0])) return;
  fprintf(
      stderr,
      "optstat: error: the build would write to %s, in the project and not in its copy; use relative paths\n",
      written);
  exit(1);
}

int main(int count, char **given) {
  Words words = {0};
  read_settings(base_name(given[0]));
  restore_environment();
  if (has_option("archiver")) pass_on((Words){given + 1, count - 1});
  if (!(directory = getcwd(NULL, 0))) fail("getcwd");
  for (int i = 1; i < count; i++) add_expanded(&words, given[i], 0);
  classify(words);
  if (input_count && (output || !makes_no_code)) protect_project();
  int is_odd =
      only_compiles && (!source_count || source_count != input_count || (output && source_count > 1));
  if (is_probe || makes_no_code || !input_count || is_odd || (output && !strcmp(output, "-"))) pass_on(words);
  if (!only_compiles) link_program();
  for (int i = 0; only_compiles && i < argument_count; i++) {
    const char *object = output ? output : with_suffix(base_name(arguments[i].text), ".o");
    if (arguments[i].role == SOURCE) compile(arguments[i], object, object);
  }
  return 0;
}
