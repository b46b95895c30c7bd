#include <stdlib.h>

#include "tilekit.h"

typedef struct {
    const char *next;
    const Table *names;
    int failed;
} Parser;

static double parse_sum(Parser *parser);

static int is_letter(char c) { return (c >= 'a' && c <= 'z') || c == '_'; }

static int accept(Parser *parser, char expected) {
    while (*parser->next == ' ' || *parser->next == '\t')
        parser->next++;
    if (*parser->next != expected)
        return 0;
    parser->next += expected != '\0';
    return 1;
}

static double parse_name(Parser *parser) {
    char name[32];
    size_t length = 0;
    while (is_letter(*parser->next) && length < sizeof name - 1)
        name[length++] = *parser->next++;
    name[length] = '\0';
    const double *value = table_get(parser->names, name);
    parser->failed |= !value;
    return value ? *value : 0;
}

static double parse_atom(Parser *parser) {
    if (accept(parser, '-'))
        return -parse_atom(parser);
    if (accept(parser, '(')) {
        double inner = parse_sum(parser);
        parser->failed |= !accept(parser, ')');
        return inner;
    }
    if (is_letter(*parser->next))
        return parse_name(parser);
    char *end;
    double number = strtod(parser->next, &end);
    parser->failed |= end == parser->next;
    parser->next = end;
    return number;
}

static double parse_product(Parser *parser) {
    double value = parse_atom(parser);
    for (;;) {
        if (accept(parser, '*'))
            value *= parse_atom(parser);
        else if (accept(parser, '/'))
            value /= parse_atom(parser);
        else
            return value;
    }
}

static double parse_sum(Parser *parser) {
    double value = parse_product(parser);
    for (;;) {
        if (accept(parser, '+'))
            value += parse_product(parser);
        else if (accept(parser, '-'))
            value -= parse_product(parser);
        else
            return value;
    }
}

int script_evaluate(const char *text, const Table *names, double *result) {
    Parser parser = {text, names, 0};
    *result = parse_sum(&parser);
    return !parser.failed && accept(&parser, '\0');
}
