/* Runs the kernel on a file of exported calls, with no Python: run_calls CALLS RESULTS
 *
 * It is for a little-endian machine, and for files that primref wrote. To stay short, it finds its
 * way in the header with strstr. An op that has parameters needs a JSON parser for the key "calls".
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void sigmoid(const float *x, float *y, size_t count);

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "run_calls: %s\n", what);
        exit(1);
    }
}

/* What follows the first `key` in `text`, or NULL. */
static const char *after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? found + strlen(key) : NULL;
}

int main(int argc, char **argv) {
    require(argc == 3, "usage: run_calls CALLS RESULTS");
    FILE *calls = fopen(argv[1], "rb");
    uint64_t length;
    require(calls && fread(&length, 8, 1, calls) == 1, "cannot read the calls");
    char *header = calloc(length + 1, 1);
    require(header && fread(header, 1, length, calls) == length, "cannot read the header");
    require(strstr(header, "\"op\":\"sigmoid\"") != NULL, "these are no calls of sigmoid");
    require(strstr(header, "\"version\":\"1\"") != NULL, "the calls are not of version 1");

    /* A result has its input's shape, so the header of the results is shorter than this one. */
    char *results = malloc(length + 1), *end = results;
    require(results != NULL, "out of memory");
    end += sprintf(end,
                   "{\"__metadata__\":{\"format\":\"primref.results\",\"version\":\"1\","
                   "\"calls_id\":\"%.64s\"}",
                   after(header, "\"id\":\""));
    char *data = NULL;
    size_t used = 0;
    for (int call = 0;; call++) {
        char key[32];
        sprintf(key, "\"%d.input.0\":{", call);
        const char *entry = after(header, key);
        if (!entry) break;
        require(!strncmp(after(entry, "\"dtype\":"), "\"F32\"", 5), "export with --dtype float32");
        size_t first, last;
        sscanf(after(entry, "\"data_offsets\":"), "[%zu,%zu]", &first, &last);
        size_t size = last - first;
        float *x = malloc(size + 1);
        data = realloc(data, used + size + 1);
        require(x && data, "out of memory");
        fseek(calls, (long)(8 + length + first), SEEK_SET);
        require(fread(x, 1, size, calls) == size, "the calls are cut short");

        sigmoid(x, (float *)(data + used), size / sizeof(float));

        const char *shape = after(entry, "\"shape\":[");
        end += sprintf(end,
                       ",\"%d.result.0\":{\"dtype\":\"F32\",\"shape\":[%.*s],"
                       "\"data_offsets\":[%zu,%zu]}",
                       call, (int)strcspn(shape, "]"), shape, used, used + size);
        used += size;
        free(x);
    }
    *end++ = '}';

    FILE *file = fopen(argv[2], "wb");
    require(file != NULL, "cannot write the results");
    length = (uint64_t)(end - results);
    fwrite(&length, 8, 1, file);
    fwrite(results, 1, length, file);
    fwrite(data, 1, used, file);
    require(!ferror(file) && !fclose(file), "cannot write the results");
    return 0;
}
