/* A backend as a program: it reads case folders, and writes outputs and result.json into them.
 *
 *     acme-run FOLDER...        acme-run --list FILE
 *
 * The "device" is a DMA engine that can reshape and transpose. Put your runtime in place of
 * `execute`; `run_case` is all that the suite asks of you. It assumes a little-endian host. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RESHAPE = 22, TRANSPOSE = 39, SQUEEZE = 43, EXPAND_DIMS = 70 };
enum { MAX_RANK = 8, MAX_PATH = 4096 };

typedef const uint8_t *Node; /* a table or a vector in the model's flatbuffer */

typedef struct {
    int rank, shape[MAX_RANK];
    size_t count, width;
    uint8_t *data;
} Tensor;

static void die(const char *what) {
    perror(what);
    exit(1); /* a crash; exit(75) would say that the board cannot be reached */
}

static char *read_file(const char *folder, const char *name) {
    char path[MAX_PATH];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END)) die(path);
    size_t size = (size_t)ftell(file);
    char *data = calloc(size + 1, 1);
    rewind(file);
    if (!data || fread(data, 1, size, file) != size) die(path);
    fclose(file);
    return data;
}

static void write_file(const char *folder, const char *name, const void *data, size_t size) {
    char path[MAX_PATH];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file)) die(path);
}

/* Just enough of a flatbuffer reader. Slots are those of TFLite's schema. */

static int32_t word(Node at) {
    int32_t value;
    memcpy(&value, at, 4);
    return value;
}

static Node field(Node table, int slot) {
    uint16_t size, offset = 0;
    Node vtable = table - word(table);
    memcpy(&size, vtable, 2);
    if (4 + 2 * slot < size) memcpy(&offset, vtable + 4 + 2 * slot, 2);
    return offset ? table + offset : NULL;
}

static Node follow(Node at) { return at ? at + word(at) : NULL; }
static Node vector(Node table, int slot) { return follow(field(table, slot)); }
static int length(Node list) { return list ? word(list) : 0; }
static int number(Node list, int index) { return word(list + 4 + 4 * index); }
static Node entry(Node list, int index) { return follow(list + 4 + 4 * index); }
static int word_field(Node table, int slot) { return field(table, slot) ? word(field(table, slot)) : 0; }
static int byte_field(Node table, int slot) { return field(table, slot) ? *field(table, slot) : 0; }

static Tensor load_tensor(Node table, Node buffers) {
    /* By TFLite's number: float32, int32, uint8, int64, bool, int16 and int8. Any other type gets 0. */
    static const size_t widths[] = {[0] = 4, [2] = 4, [3] = 1, [4] = 8, [6] = 1, [7] = 2, [9] = 1, [255] = 0};
    Tensor tensor = {.rank = length(vector(table, 0)), .count = 1, .width = widths[byte_field(table, 1)]};
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.count *= (size_t)(tensor.shape[axis] = number(vector(table, 0), axis));
    if (!(tensor.data = calloc(tensor.count + 1, 8))) die("calloc");
    Node constant = vector(entry(buffers, word_field(table, 2)), 0);
    if (length(constant)) memcpy(tensor.data, constant + 4, tensor.count * tensor.width);
    return tensor;
}

static void transpose(const Tensor *in, const Tensor *permutation, Tensor *out) {
    size_t strides[MAX_RANK], stride = 1;
    for (int axis = in->rank - 1; axis >= 0; stride *= (size_t)in->shape[axis--]) strides[axis] = stride;
    for (size_t to = 0; to < out->count; to++) {
        size_t from = 0, rest = to;
        for (int axis = out->rank - 1; axis >= 0; rest /= (size_t)out->shape[axis--]) {
            int source = (word(permutation->data + 4 * axis) + in->rank) % in->rank;
            from += rest % (size_t)out->shape[axis] * strides[source];
        }
        memcpy(out->data + to * out->width, in->data + from * in->width, out->width);
    }
}

/* One inference. Returns its cycles, at one for each value moved, or -1 for an unknown operator. */
static long execute(Node model, Node graph, Tensor *tensors) {
    long cycles = 0;
    for (int index = 0; index < length(vector(graph, 3)); index++) {
        Node operator = entry(vector(graph, 3), index), inputs = vector(operator, 1);
        Node code = entry(vector(model, 1), word_field(operator, 0));
        int builtin = word_field(code, 3) ? word_field(code, 3) : byte_field(code, 0);
        Tensor *in = &tensors[number(inputs, 0)], *out = &tensors[number(vector(operator, 2), 0)];
        if (builtin == TRANSPOSE)
            transpose(in, &tensors[number(inputs, 1)], out);
        else if (builtin == RESHAPE || builtin == SQUEEZE || builtin == EXPAND_DIMS)
            memcpy(out->data, in->data, out->count * out->width);
        else
            return -1;
        cycles += (long)out->count;
    }
    return cycles;
}

static void run_case(const char *folder) {
    char *manifest = read_file(folder, "case.json"), *file = read_file(folder, "model.tflite");
    char digest[65] = "", name[64], result[256];
    int runs = 0;
    sscanf(strstr(manifest, "\"digest\":"), "\"digest\": \"%64[0-9a-f]", digest);
    sscanf(strstr(manifest, "\"runs\":"), "\"runs\": %d", &runs);

    Node model = follow((Node)file), graph = entry(vector(model, 2), 0);
    Node inputs = vector(graph, 1), outputs = vector(graph, 2);
    int count = length(vector(graph, 0));
    Tensor *tensors = calloc((size_t)count, sizeof *tensors);
    for (int i = 0; i < count; i++) tensors[i] = load_tensor(entry(vector(graph, 0), i), vector(model, 4));

    long cycles = 0;
    for (int i = 0; i < count; i++)
        if (!tensors[i].width) cycles = -1;
    for (int run = 0; run < runs && cycles >= 0; run++) {
        for (int i = 0; i < length(inputs); i++) {
            Tensor *tensor = &tensors[number(inputs, i)];
            snprintf(name, sizeof name, "run_%d/input_%d.bin", run, i);
            char *values = read_file(folder, name);
            memcpy(tensor->data, values, tensor->count * tensor->width);
            free(values);
        }
        if ((cycles = execute(model, graph, tensors)) < 0) break;
        for (int i = 0; i < length(outputs); i++) {
            Tensor *tensor = &tensors[number(outputs, i)];
            snprintf(name, sizeof name, "run_%d/output_%d.bin", run, i);
            write_file(folder, name, tensor->data, tensor->count * tensor->width);
        }
    }

    if (cycles < 0)
        sprintf(result, "{\"digest\": \"%s\", \"unsupported\": \"it only moves data of known types\"}\n", digest);
    else
        sprintf(result, "{\"digest\": \"%s\", \"cycles\": %ld}\n", digest, cycles);
    write_file(folder, "result.json", result, strlen(result));

    while (count--) free(tensors[count].data);
    free(tensors), free(file), free(manifest);
}

int main(int argc, char **argv) {
    if (argc == 3 && !strcmp(argv[1], "--list")) {
        char line[MAX_PATH];
        FILE *list = fopen(argv[2], "r");
        if (!list) die(argv[2]);
        while (fgets(line, sizeof line, list)) run_case(strtok(line, "\n"));
        return fclose(list);
    }
    for (int i = 1; i < argc; i++) run_case(argv[i]);
    return 0;
}
