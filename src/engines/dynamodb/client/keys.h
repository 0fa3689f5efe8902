/* Where everything lives in the table. This layout is permanent.
 *
 *     item                PK                     SK
 *     sequence            _SEQ                   _SEQ
 *     finished writers    F0#0                   0
 *     chunk               E<generation>#<bucket> its first position
 *     part of a chunk     P<generation>#<first>  its number, from 1
 *     posting block       I<generation>#<term>   its last position
 *     overflow block      J<generation>#<term>   its last position
 *     gap                 G<generation>#0        its last position
 *     status item         T0#<id>                0
 *     note of doubt       T<generation>#<id>     1
 *     lock                L0#<term of the tag>   the term of the type
 *     announcement        A<shard>#<id>          its number
 *     manifest            M0#0                   the owner's id, '#', its number
 *     counter             C0#<shard>             its name
 *     checkpoint          K0#<shard>             its name
 *     counter's key       N1#<shard>             its counter's name, a tab, the key
 *     lease               N2#<shard>             its checkpoint's name
 *     snapshot            N3#<shard>             its name
 *     counter's receipts  R0#<hash of its name>  the number of an archive item
 *     namespace's mark    S0#0                   0
 *
 * Numbers are decimal, and have 20 digits in sort keys. Every import starts a new generation, so
 * that nothing its fenced predecessor still sends can land on its items.
 *
 * In a namespace, its name and '/' come before every partition key. No name and no key above has a
 * '/', so no store's keys start with the prefix of another. Only the builder adds the prefix, and
 * an address is the same in every store. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_KEYS_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_KEYS_H

#include "base/vector.h"
#include "engines/dynamodb/client/reply.h"

/* So few that no partition takes the log's writes for long. */
#define BUCKET_POSITIONS 256

#define MAX_NAMESPACE_BYTES 64

enum item_kind {
    ITEM_SEQUENCE = '_',
    ITEM_FINISHED = 'F',
    ITEM_CHUNK = 'E',
    ITEM_PART = 'P',
    ITEM_POSTING_BLOCK = 'I',
    ITEM_OVERFLOW_BLOCK = 'J', /* a posting block under a type's second key */
    ITEM_GAP = 'G',
    ITEM_TXN_STATUS = 'T',
    ITEM_LOCK = 'L',
    ITEM_ANNOUNCEMENT = 'A', /* its `generation` is the number of its shard */
    ITEM_MANIFEST = 'M',
    ITEM_COUNTER = 'C',
    ITEM_CHECKPOINT = 'K',
    ITEM_ENTRY = 'N', /* its `generation` is the number of its space */
    ITEM_RECEIPTS = 'R',
    ITEM_NAMESPACE_MARK = 'S'
};

struct address {
    enum item_kind kind;
    uint64_t generation;
    uint64_t major;   /* the number in the partition key; for a manifest, its owner */
    uint64_t minor;   /* the number in the sort key */
    const char *name; /* of a counter, checkpoint or entry */
};

typedef VECTOR(struct address) address_vector;

#define ADDRESS_OF_SEQUENCE ((struct address){.kind = ITEM_SEQUENCE})

static inline struct address address_of_chunk(uint64_t generation, uint64_t first)
{
    return (struct address){.kind = ITEM_CHUNK,
                            .generation = generation,
                            .major = first / BUCKET_POSITIONS,
                            .minor = first};
}

static inline struct address address_of_part(const struct address *chunk, uint64_t number)
{
    return (struct address){
        .kind = ITEM_PART, .generation = chunk->generation, .major = chunk->minor, .minor = number};
}

/* The length of the namespace's name that `text` starts with, or 0. Names have no character that
 * means something to JSON, a URL or an IAM pattern. */
size_t address_namespace_size(const char *text);

/* Each adds one key's value as DynamoDB's JSON. `prefix` is a namespace's name and '/', or "". */
void address_put_partition(struct buffer *out, const char *prefix, const struct address *address);
void address_put_sort(struct buffer *out, const struct address *address);

/* False for an item that is not Tally's, in any namespace. A name is borrowed from the item. */
bool address_parse(const struct node *item, struct address *address);

/* Whether the item is Tally's, and in a namespace. */
bool address_is_in_namespace(const struct node *item);

/* Orders addresses that have no name, for qsort. */
int address_compare(const void *left, const void *right);

/* Sorts such addresses and drops the repeats. */
void address_sort_distinct(address_vector *addresses);

/* In a list, as fences and manifests keep them: the kind's letter, then the generation, the major
 * and the minor as varints. */
void address_encode(struct buffer *out, const struct address *address);

/* Adds those of the list to `addresses`. False if the list is malformed. */
bool address_decode_all(struct slice list, address_vector *addresses);

/* Ids are random and never 0. In attributes they are 11 digits of base 64, the lowest first. */
#define ID_DIGITS 11

struct id_text {
    char text[ID_DIGITS + 1];
};

struct id_text address_id_text(uint64_t id);
uint64_t address_id_parse(const char *text); /* 0 if it is none */

#endif
