/* These functions read the settings and the arguments of stand_in.c, and choose the flags to pass on. */
#include "stand_in_helpers.h"

enum { MOST_RESPONSE_DEPTH = 20 };

typedef enum { FLAG, VALUE, LINK_FLAG, LISTING_FLAG, DROPPED, SOURCE, INPUT } Role;
typedef struct {
  char *text;
  Role role;
  char *language; /* that of the last -x, or NULL */
} Argument;

static Words settings[128]; /* by letter */
static Argument *arguments;
static int argument_count;
static char *directory, *output, *listing; /* `listing` is where the build wants its list of headers. */
static int only_compiles, makes_no_code, wants_listing, is_probe, source_count, input_count;

/* --- Settings. */

static void read_settings(const char *name) {
  size_t size;
  char *fields = read_file(format("%s/settings/%s", TOOLS, name), &size);
  /* A build may call the stand-in through a link of its own. */
  if (!fields) fields = read_file(format("%s/settings/%s", TOOLS, strstr(name, "++") ? "c++" : "cc"), &size);
  if (!fields) fail(format("%s/settings/%s", TOOLS, name));
  for (char *field = fields; field < fields + size; field += strlen(field) + 1)
    add(&settings[*field & 127], field + 1);
}

static int has_option(const char *option) { return any_among(settings['o'], option); }

/* Hide the stand-in from the real compiler and its wrappers, so that they cannot call it again. */
static void restore_environment(void) {
  char *path = NULL, *rest = strdup(getenv("PATH") ? getenv("PATH") : "");
  for (char *folder; (folder = strsep(&rest, ":"));)
    if (!is_below(folder, TOOLS)) path = path ? format("%s:%s", path, folder) : folder;
  /* A build may put a toolchain of its own first, where the system's name would find another compiler. */
  char *own = settings['u'].count ? settings['u'].at[0] : NULL;
  if (own && !(path && starts(path, own))) path = path ? format("%s:%s", own, path) : own;
  if (path && *path) setenv("PATH", path, 1);
  else unsetenv("PATH");
  for (int i = 0; i < settings['v'].count; i++)
    strchr(settings['v'].at[i], '=') ? putenv(settings['v'].at[i]) : unsetenv(settings['v'].at[i]);
}

/* --- The build's arguments. */

static char *absolute(const char *path) {
  return *path == '/' ? (char *)path : format("%s/%s", directory, path);
}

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
static const char LINK_FLAGS[] =
    "-l* -L* -Wl,* -fuse-ld=* --ld-path=* -shared -rdynamic -pie -no-pie -s -static-lib*";
static const char FLAGS_WITH_VALUE[] =
    "-I -D -U -B -F -A -x -include -imacros -isystem -iquote -idirafter -isysroot -iprefix -iwithprefix "
    "-imultilib "
    "-iwithprefixbefore -iframework -include-pch -target -arch -mllvm -Xclang -Xassembler -Xpreprocessor "
    "--param "
    "--sysroot -MT -MQ -MJ -aux-info -dumpdir -dumpbase -dumpbase-ext --serialize-diagnostics -specs "
    "--config "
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

/* Return whether a flag only switches on warnings, makes them errors, or styles messages, as diagnostics.py
   does. Scripts find out whether a function exists by making its implicit declaration an error, so that
   stays. */
static int is_about_warnings(const char *flag) {
  if (among(flag, "-Wl,* -Wa,* -Wp,* -Wwrite-strings -Werror=implicit-function-declaration")) return 0;
  if (starts(flag, "-Wno-")) return strchr(flag, '=') != NULL;
  return among(
      flag,
      "-W* -pedantic-errors --pedantic-errors -fdiagnostics-* -fno-diagnostics-* -fcolor-diagnostics "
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
    } else if (starts(word, "-x") &&
               !isupper((unsigned char)word[2])) { /* Intel's -xHost names no language. */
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
      makes_no_code |=
          among(word,
                "-E -S -M -MM -fsyntax-only -### --version --help* -print-* --print-* --precompile "
                "-dumpversion -dumpmachine --analyze");
    }
    arguments[i] = (Argument){word, role, language};
    if (has_value && next) arguments[++i] = (Argument){next, role == FLAG ? VALUE : role, language};
    if (has_value && next && !strcmp(next, "-emit-pch")) makes_no_code = 1;
  }
  is_probe |= is_probe_path(directory) || (output && is_probe_path(output));
}

/* Add one of the build's arguments, unless it is a warning that another compiler might refuse or trip over.
 */
static void add_tolerable(Words *words, Argument argument) {
  int is_lenient = has_option("lenient") && !is_probe && argument.role == FLAG;
  if (is_lenient && starts(argument.text, "-Wno-error="))
    add(words, format("-Wno-%s", argument.text + strlen("-Wno-error=")));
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
    int length =
        1 + (i + 1 < all.count && (among(flag, LINK_FLAGS_WITH_VALUE) || among(flag, FLAGS_WITH_VALUE)));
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
