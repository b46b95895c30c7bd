/* This program stands in for a compiler during a build. It applies a system, and records compiles and links.

   TOOLS, a folder, is defined when it is built. Its settings are in TOOLS/settings/NAME, for the name by which it
   was called, and each record is a folder in TOOLS/records. Settings and records are lists of fields: a letter,
   a text and a NUL. stand_in.py says what the letters of the settings mean, and records.py those of the records. */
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

enum { MOST_RESPONSE_DEPTH = 20, LONGEST_COMMAND = 120000, CANNOT_START = 127 };

typedef struct { char **at; int count; } Words;

typedef enum { FLAG, VALUE, LINK_FLAG, LISTING_FLAG, DROPPED, SOURCE, INPUT } Role;
typedef struct { char *text; Role role; char *language; /* that of the last -x, or NULL */ } Argument;

static Words settings[128]; /* by letter */
static Argument *arguments;
static int argument_count;
static char *directory, *output, *listing; /* `listing` is where the build wants its list of headers. */
static int only_compiles, makes_no_code, wants_listing, is_probe, source_count, input_count;

/* --- Texts and files. The process is short-lived, so nothing is freed. */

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

static char *absolute(const char *path) { return *path == '/' ? (char *)path : format("%s/%s", directory, path); }

static int is_below(const char *path, const char *folder) {
  return starts(path, folder) && (!path[strlen(folder)] || path[strlen(folder)] == '/');
}

/* Return the content of a regular file with a NUL after it, or NULL if there is no such file. */
static char *read_file(const char *path, size_t *size) {
  struct stat facts;
  if (stat(path, &facts) || !S_ISREG(facts.st_mode)) return NULL;
  FILE *stream = fopen(path, "rb");
  char *content = stream ? malloc(facts.st_size + 1) : NULL;
  if (content) content[*size = fread(content, 1, facts.st_size, stream)] = 0;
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

/* --- Settings. */

static void read_settings(const char *name) {
  size_t size;
  char *fields = read_file(format("%s/settings/%s", TOOLS, name), &size);
  /* A build may call the stand-in through a link of its own. */
  if (!fields) fields = read_file(format("%s/settings/%s", TOOLS, strstr(name, "++") ? "c++" : "cc"), &size);
  if (!fields) fail(format("%s/settings/%s", TOOLS, name));
  for (char *field = fields; field < fields + size; field += strlen(field) + 1) add(&settings[*field & 127], field + 1);
}

static int has_option(const char *option) { return any_among(settings['o'], option); }

/* Hide the stand-in from the real compiler and its wrappers, so that they cannot call it again. */
static void restore_environment(void) {
  char *path = NULL, *rest = strdup(getenv("PATH") ? getenv("PATH") : "");
  for (char *folder; (folder = strsep(&rest, ":"));)
    if (!is_below(folder, TOOLS)) path = path ? format("%s:%s", path, folder) : folder;
  if (path && *path) setenv("PATH", path, 1);
  else unsetenv("PATH");
  for (int i = 0; i < settings['v'].count; i++)
    strchr(settings['v'].at[i], '=') ? putenv(settings['v'].at[i]) : unsetenv(settings['v'].at[i]);
}

/* --- The build's arguments. */

/* Add a word, or the words in the response file that it names. */
static void add_expanded(Words *words, char *word, int depth) {
  size_t size;
  char *text = *word == '@' && depth < MOST_RESPONSE_DEPTH ? read_file(word + 1, &size) : NULL;
  if (!text) add(words, word);
  while (text && *(text += strspn(text, " \t\r\n\f\v"))) {
    char *start = text, *end = text, quote = 0;
    for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
      if (*text == '\\' && text[1]) *end++ = *++text;
      else if (quote ? *text == quote : *text == '"' || *text == '\'') quote = quote ? 0 : *text;
      else *end++ = *text;
    }
    text += *text != 0;
    *end = 0;
    add_expanded(words, start, depth + 1);
  }
}

static const char LINK_FLAGS_WITH_VALUE[] = "-Xlinker -l -L -T -u -z -e -framework -rpath -install_name";
static const char LINK_FLAGS[] = "-l* -L* -Wl,* -fuse-ld=* --ld-path=* -shared -rdynamic -pie -no-pie -s -static-lib*";
static const char FLAGS_WITH_VALUE[] =
    "-I -D -U -B -F -A -x -include -imacros -isystem -iquote -idirafter -isysroot -iprefix -iwithprefix -imultilib "
    "-iwithprefixbefore -iframework -include-pch -target -arch -mllvm -Xclang -Xassembler -Xpreprocessor --param "
    "--sysroot -MT -MQ -MJ -aux-info -dumpdir -dumpbase -dumpbase-ext --serialize-diagnostics -specs --config "
    "-resource-dir -wrapper -current_version -compatibility_version -undefined";
static const char CXX_SUFFIXES[] = ".cc .cp .cpp .CPP .cxx .c++ .C .ii .mm .cppm .ccm .cxxm .ixx";
static const char OTHER_SUFFIXES[] = ".c .i .m .s .S .sx .cu .ll";
static const char HEADER_SUFFIXES[] = ".h .hh .hp .hpp .hxx .h++ .H .tcc";

/* Return whether a path is one at which CMake, Meson or Autoconf try the compiler out. */
static int is_probe_path(const char *path) {
  const char *inside = is_below(path, settings['r'].at[0]) ? path + strlen(settings['r'].at[0]) : path;
  const char *cmake = strstr(inside, "CMakeFiles/");
  return strstr(inside, "meson-private") || starts(base_name(path), "conftest") || starts(path, "/dev/") ||
         (cmake && (among(cmake + strlen("CMakeFiles/"), "CMakeTmp* CMakeScratch* _CMakeLTOTest* cmTC_*") ||
                    strstr(cmake, "/CompilerId")));
}

/* Return whether a flag only switches on warnings, makes them errors, or styles messages, as diagnostics.py does.
   Scripts find out whether a function exists by making its implicit declaration an error, so that stays. */
static int is_about_warnings(const char *flag) {
  if (among(flag, "-Wl,* -Wa,* -Wp,* -Wwrite-strings -Werror=implicit-function-declaration")) return 0;
  if (starts(flag, "-Wno-")) return strchr(flag, '=') != NULL;
  return among(flag, "-W* -pedantic-errors --pedantic-errors -fdiagnostics-* -fno-diagnostics-* -fcolor-diagnostics "
                     "-fno-color-diagnostics -fno-caret-diagnostics -fansi-escape-codes -ferror-limit=* -fmax-errors=* "
                     "-fmacro-backtrace-limit=* -ftemplate-backtrace-limit=* -fconcepts-diagnostics-depth=* "
                     "-Qunused-arguments -fanalyzer*");
}

/* Give each of the build's words a role, and find out what kind of call this is. */
static void classify(Words words) {
  char *language = NULL;
  arguments = calloc(words.count + 1, sizeof(Argument));
  argument_count = words.count;
  for (int i = 0; i < words.count; i++) {
    char *word = words.at[i], *next = words.at[i + 1];
    Role role = FLAG;
    int has_value = 0;
    if (*word != '-' || !word[1]) {
      int is_source = language || among(suffix(word), CXX_SUFFIXES) || among(suffix(word), OTHER_SUFFIXES);
      role = is_source ? SOURCE : INPUT;
      source_count += is_source, input_count++;
      is_probe |= *word == '-' || is_probe_path(word) || (is_source && is_below(word, TOOLS "/tmp"));
      makes_no_code |= language ? strstr(language, "-header") != NULL : among(suffix(word), HEADER_SUFFIXES);
    } else if (starts(word, "-o") && !among(word, "-obj* -opt-* -order*")) {
      role = DROPPED, has_value = !word[2], output = has_value ? next : word + 2;
    } else if (starts(word, "-x") && !isupper((unsigned char)word[2])) { /* Intel's -xHost names no language. */
      role = DROPPED, has_value = !word[2], language = has_value ? next : word + 2;
      if (language && !strcmp(language, "none")) language = NULL;
    } else if (starts(word, "-MF")) {
      role = LISTING_FLAG, has_value = !word[3], listing = has_value ? next : word + 3;
    } else if (among(word, "-MD -MMD -Wp,-MD,* -Wp,-MMD,*")) {
      role = LISTING_FLAG, wants_listing = 1;
      if (word[1] == 'W') listing = strchr(word + strlen("-Wp,"), ',') + 1;
    } else if (!strcmp(word, "-c")) {
      role = DROPPED, only_compiles = 1;
    } else if (among(word, LINK_FLAGS_WITH_VALUE) || among(word, LINK_FLAGS)) {
      role = LINK_FLAG, has_value = among(word, LINK_FLAGS_WITH_VALUE);
    } else {
      has_value = among(word, FLAGS_WITH_VALUE);
      makes_no_code |= among(word, "-E -S -M -MM -fsyntax-only -### --version --help* -print-* --print-* --precompile "
                                   "-dumpversion -dumpmachine --analyze");
    }
    arguments[i] = (Argument){word, role, language};
    if (has_value && next) arguments[++i] = (Argument){next, role == FLAG ? VALUE : role, language};
    if (has_value && next && !strcmp(next, "-emit-pch")) makes_no_code = 1;
  }
  is_probe |= is_probe_path(directory) || (output && is_probe_path(output));
}

/* Add one of the build's arguments, unless it is a warning that another compiler might refuse or trip over. */
static void add_tolerable(Words *words, Argument argument) {
  int is_lenient = has_option("lenient") && !is_probe && argument.role == FLAG;
  if (is_lenient && starts(argument.text, "-Wno-error=")) add(words, format("-Wno-%s", argument.text + strlen("-Wno-error=")));
  else if (!is_lenient || !is_about_warnings(argument.text)) add(words, argument.text);
}

static int is_cxx(Argument source) {
  if (source.language) return strstr(source.language, "c++") != NULL;
  return among(suffix(source.text), CXX_SUFFIXES) || has_option("c++");
}

/* Return those of the system's flags that suit a call. `source` is NULL if it has none. */
static Words system_flags(const Argument *source, int links) {
  Words all = settings['f'], flags = {0};
  for (int i = 0; i < all.count; i++) {
    char *flag = all.at[i];
    int length = 1 + (i + 1 < all.count && (among(flag, LINK_FLAGS_WITH_VALUE) || among(flag, FLAGS_WITH_VALUE)));
    int is_unsuited = (!links && (among(flag, LINK_FLAGS_WITH_VALUE) || among(flag, LINK_FLAGS))) ||
                      (source && starts(flag, "-std=") && (strstr(flag, "++") != NULL) != is_cxx(*source)) ||
                      /* A probe has no profile, and the warning about that would change what it finds. */
                      (is_probe && starts(flag, "-fprofile-"));
    if (!is_unsuited) add_all(&flags, (Words){all.at + i, length});
    i += length - 1;
  }
  if (links) add_all(&flags, settings['l']);
  return flags;
}

/* --- Running the real compiler, and recording it. */

static char *new_record(void) { return format("%s/records/%lld-%d", TOOLS, now(CLOCK_MONOTONIC), (int)getpid()); }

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

/* Run a command and return what it used, or end as it did if it fails. With `messages`, keep its errors there too. */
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

/* If an earlier build made the compile `key` from files that are still the same, make its record this one. */
static int reuse(const char *key, const char *record, const char *object) {
  size_t size;
  char *earlier = format("%s/earlier/%s", TOOLS, key), *checks = read_file(format("%s/checks", earlier), &size);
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
  int is_plain = source.language ? among(source.language, "assembler ir cpp-output c++-cpp-output") : among(suffix(source.text), ".s .i .ii .ll");
  int lists = has_option("lists") && !is_plain;
  Words own = {0}, applied = system_flags(&source, 0), words = {0}, facts = {0};
  for (Argument *argument = arguments; argument < arguments + argument_count; argument++)
    if (argument->role == FLAG || argument->role == VALUE || (argument->role == LISTING_FLAG && !lists))
      add_tolerable(&own, *argument);
  if (source.language) add(&own, "-x"), add(&own, source.language);
  add_all(&words, own), add(&words, "-c"), add(&words, source.text), add(&words, "-o"), add(&words, object);
  add_all(&words, applied), add_all(&words, settings['q']);
  /* Under LTO the code is made by the link, so a compile has no frames to report. */
  int has_frames = settings['s'].count && !any_among(words, "-flto*") && !among(suffix(source.text), ".s .S .sx");
  char *frames = with_suffix(object, has_frames && starts(settings['s'].at[0], "-fcallgraph") ? ".ci" : ".su");
  int wants_frames = has_frames && any_among(words, *(suffix(frames) + 1) == 'c' ? "-fcallgraph-info*" : "-fstack-usage");
  if (has_frames) add_all(&words, settings['s']);

  add(&facts, directory), add_all(&facts, settings['d']), add_all(&facts, words);
  for (char **variable = environ; *variable; variable++)
    if (among(*variable, "CPATH=* C_INCLUDE_PATH=* CPLUS_INCLUDE_PATH=* SOURCE_DATE_EPOCH=* COMPILER_PATH=* CCC_* GCC_*"))
      add(&facts, *variable);
  char *key = hash_of(facts), *record = new_record(), *inputs = format("%s/optstat-inputs.d", record);
  long long began = now(CLOCK_REALTIME), wall = 0;
  struct rusage usage = {0};
  int is_reused = reuse(key, record, object);
  if (!is_reused) {
    if (mkdir(record, 0777)) fail(record);
    if (lists) add(&words, "-MD"), add(&words, "-MF"), add(&words, inputs);
    if (has_option("trained")) provide_profile(object);
    setenv("OPTSTAT_REPORT", format("%s/report", record), 1);
    char *messages = any_among(words, "-fprofile-use* -fprofile-instr-use* -fbranch-probabilities") ? format("%s/messages", record) : NULL;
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
  long long cpu = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000ll + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
  put(call, 't', format("%lld %lld %ld", wall, cpu * 1000, usage.ru_maxrss));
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
    else if (argument.role != DROPPED && argument.role != LISTING_FLAG && !among(argument.text, "-MP -MT* -MQ*"))
      add_tolerable(&words, argument);
  }
  add(&words, "-o"), add(&words, program), add_all(&words, system_flags(NULL, 1)), add_all(&words, settings['q']);
  char *record = new_record();
  if (mkdir(record, 0777)) fail(record);
  run(command_of(words, record), NULL);
  /* Hard links keep the inputs that the build then removes, and tell where it moves the output. */
  for (int i = 0; i < words.count; i++)
    if (among(suffix(words.at[i]), ".o .lo .rlib") && link(words.at[i], format("%s/input-%d", record, i))) continue;
  struct stat facts = {0};
  if (link(program, format("%s/output", record)) == 0) stat(program, &facts);
  for (char **variable = environ; *variable; variable++) add(&variables, *variable);
  FILE *call = begin_call(record, "link", program);
  put_all(call, 'a', words);
  put_all(call, 'e', variables);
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
  if (given.count && !asks_version) add_all(&words, system_flags(source, !only_compiles && !any_among(given, "-E -S -M -MM -fsyntax-only")));
  Words command = command_of(words, NULL);
  execvp(command.at[0], command.at);
  fail(command.at[0]);
}

/* Stop a call that would write to the user's own project, as after a `cd` to its absolute path. */
static void protect_project(void) {
  const char *written = output ? absolute(output) : directory;
  if (!is_below(written, settings['p'].at[0]) || is_below(written, settings['h'].at[0])) return;
  fprintf(stderr, "optstat: error: the build would write to %s, in the project and not in its copy; use relative paths\n", written);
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
  int is_odd = only_compiles && (!source_count || source_count != input_count || (output && source_count > 1));
  if (is_probe || makes_no_code || !input_count || is_odd || (output && !strcmp(output, "-"))) pass_on(words);
  if (!only_compiles) link_program();
  for (int i = 0; only_compiles && i < argument_count; i++) {
    const char *object = output ? output : with_suffix(base_name(arguments[i].text), ".o");
    if (arguments[i].role == SOURCE) compile(arguments[i], object, object);
  }
  return 0;
}
