#include <stdlib.h>
#include <string.h>

#include "tilekit.h"

static size_t hash(const char *key) {
    uint64_t state = 14695981039346656037u;
    for (; *key; key++)
        state = (state ^ (uint8_t)*key) * 1099511628211u;
    return (size_t)state;
}

static Entry *find(const Table *table, const char *key) {
    size_t mask = table->capacity - 1, slot = hash(key) & mask;
    while (table->entries[slot].key && strcmp(table->entries[slot].key, key) != 0)
        slot = (slot + 1) & mask;
    return &table->entries[slot];
}

static int grow(Table *table) {
    Table larger = {NULL, table->capacity ? 2 * table->capacity : 16, table->count};
    larger.entries = calloc(larger.capacity, sizeof(Entry));
    if (!larger.entries)
        return 0;
    for (size_t slot = 0; slot < table->capacity; slot++)
        if (table->entries[slot].key)
            *find(&larger, table->entries[slot].key) = table->entries[slot];
    free(table->entries);
    *table = larger;
    return 1;
}

int table_put(Table *table, const char *key, double value) {
    if (4 * (table->count + 1) > 3 * table->capacity && !grow(table))
        return 0;
    Entry *entry = find(table, key);
    table->count += !entry->key;
    *entry = (Entry){key, value};
    return 1;
}

double *table_get(const Table *table, const char *key) {
    Entry *entry = table->count ? find(table, key) : NULL;
    return entry && entry->key ? &entry->value : NULL;
}

void table_remove(Table *table, const char *key) {
    Entry *entry = table->count ? find(table, key) : NULL;
    if (!entry || !entry->key)
        return;
    entry->key = NULL;
    table->count--;
    /* What follows in the cluster may have been displaced by the entry that is gone. */
    size_t mask = table->capacity - 1, slot = (size_t)(entry - table->entries);
    for (slot = (slot + 1) & mask; table->entries[slot].key; slot = (slot + 1) & mask) {
        Entry moved = table->entries[slot];
        table->entries[slot].key = NULL;
        *find(table, moved.key) = moved;
    }
}
