#include "aws/credentials/document.h"

#include "json/writer.h"

tally_status document_parse(const char *json, struct arena *arena, struct document *document)
{
    document->root = NULL;
    if (strstr(json, "\\u0000") != NULL) {
        return TALLY_INVALID; /* its text would be cut short there */
    }
    return node_parse(slice_of_text(json), NULL, arena, &document->root);
}

static const struct node *find(const struct document *document, const char *path)
{
    const struct node *node = document->root;
    while (node != NULL && *path != '\0') {
        size_t size = strcspn(path, "/");
        node = node->kind == NODE_OBJECT ? node->first : NULL;
        while (node != NULL && (strncmp(node->name, path, size) != 0 || node->name[size] != '\0')) {
            node = node->next;
        }
        path += size + (path[size] == '/');
    }
    return node;
}

const char *document_get(const struct document *document, const char *path)
{
    const char *text = node_text(find(document, path));
    return text[0] == '\0' ? NULL : text;
}

void document_replace(struct document *document, const char *path, const char *text)
{
    struct node *node = (struct node *)find(document, path);
    assert(node != NULL);
    if (text != NULL) {
        node->kind = NODE_TEXT;
        node->value = slice_of_text(text);
    }
}

static void write_node(const struct node *node, struct buffer *out)
{
    bool is_object = node->kind == NODE_OBJECT;
    if (is_object || node->kind == NODE_ARRAY) {
        buffer_put_text(out, is_object ? "{" : "[");
        for (const struct node *member = node->first; member != NULL; member = member->next) {
            if (is_object) {
                json_put_string(out, member->name);
                buffer_put_byte(out, ':');
            }
            write_node(member, out);
            buffer_put_text(out, member->next != NULL ? "," : "");
        }
        buffer_put_text(out, is_object ? "}" : "]");
    } else if (node->kind == NODE_TEXT) {
        json_put_string(out, node_text(node));
    } else {
        buffer_put(out, node->value.bytes, node->value.size);
    }
}

void document_write(const struct document *document, struct buffer *out)
{
    write_node(document->root, out);
}
