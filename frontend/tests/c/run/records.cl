#include "check.h"

typedef struct { char tag; float4 position; short weights[3]; } Body;
struct __attribute__((packed)) Packed { char a; int b; long c; };
struct Spaced { char a; char b __attribute__((aligned(8))); int c __attribute__((packed)); };
#pragma pack(push, 2)
struct Capped { char a; int b; };
#pragma pack(pop)
struct Natural { char a; int b; };
typedef int Wide __attribute__((aligned(16)));
struct Node { constant struct Node *next; int value; };
union Bits { float real; uint whole; uchar bytes[4]; };
struct Outer { int first; union { int x; struct { short low, high; }; }; struct { int a[2]; } inner[2]; };
struct Flexible { int count; long items[]; };
enum Colour { RED, GREEN = 5, BLUE, NEGATIVE = -BLUE };
enum __attribute__((packed)) Small { TINY = 200 };

constant struct Node last = {0, 3}, nodes[] = {{&nodes[1], 1}, {.value = 2, .next = &last}};
constant char greeting[] = "hi" " there", exact[2] = {"ab"};
constant char *constant words[] = {"zero", "one" + 1, &greeting[3]};
constant int grid[][3] = {1, 2, 3, 4, [2] = {7}, [1][2] = 6, 8};
constant int copied = grid[1][2] + sizeof grid / sizeof *grid;
extern constant int later[];

Body moved(Body body, float by) {
    body.position += by;
    body.weights[1]++;
    return body;
}

int bump(int *target) { return *target += 100; }

TEST {
    CHECK(sizeof(Body) == 48 && __builtin_offsetof(Body, weights[2]) == 36 && _Alignof(Body) == 16);
    CHECK(sizeof(struct Packed) == 13 && sizeof(struct Spaced) == 16 && (size_t)&((struct Spaced *)0)->c == 9);
    CHECK(sizeof(struct Capped) == 6 && sizeof(struct Natural) == 8 && sizeof(struct { char a; Wide b; }) == 32);
    CHECK(sizeof(union Bits) == 4 && sizeof(struct Flexible) == 8 && sizeof(enum Small) == 1 && sizeof "abc" == 4);
    CHECK(BLUE == 6 && NEGATIVE == -6 && (enum Colour)-1 < 0 && (enum Small)-1 > 0);

    Body a = {'a', (float4)V(1), {1, 2}}, b = moved(moved(a, 1), 2);
    CHECK(a.weights[1] == 2 && a.weights[2] == 0 && b.weights[1] == 4 && b.position.w == 4 && b.tag == 'a');
    CHECK(moved(a, 5).position.y == 6 && moved(a, 0).weights[V(1)] == 3 && (V(0) ? a : b).position.x == 4);
    CHECK((a = b).tag == 'a' && a.position.z == 4 && ({ Body c = a; c.tag++; c; }).tag == 'b');
    struct Natural swapped = {1, V(2)};
    swapped = (struct Natural){swapped.b, swapped.a};
    CHECK(swapped.a == 2 && swapped.b == 1);

    global struct Packed *packed = (global struct Packed *)memory;
    packed[1] = (struct Packed){1, V(0x01020304), -1};
    packed[1].b += 1;
    CHECK(((global uchar *)memory)[14] == 5 && packed[1].c == -1 && &packed[1] - packed == 1);
    uchar quad[8] __attribute__((aligned(4))) = {1, 2, 3, V(4)};
    CHECK(__alignof__(quad) == 4 && _Alignof(__typeof__(quad)) == 1 && (size_t)quad % 4 == 0);
    *(quad + V(2)) += *(quad + V(1));
    CHECK(quad[0] == 1 && quad[2] == 5 && *quad == 1);
    union Bits bits = {V(1.0f)};
    CHECK(bits.whole == 0x3f800000 && bits.bytes[3] == 0x3f && (union Bits){.bytes[1] = 1}.whole == 256);

    struct Outer outer = {V(1), .high = 2, 3, 4, .inner[1].a[1] = 5};
    CHECK(outer.x == 0x20000 && outer.inner[0].a[1] == 4 && outer.inner[1].a[0] == 0 && outer.inner[1].a[1] == 5);
    struct Natural replaced[2] = {[0].a = 1, swapped.a, swapped, [0] = {.b = V(7)}};
    CHECK(replaced[0].a == 0 && replaced[0].b == 7 && replaced[1].a == 2);
    CHECK(nodes[V(0)].next->next->value == 3 && !last.next && later[V(1)] == 12);
    CHECK(sizeof greeting == 9 && exact[1] == 'b' && *words[V(1)] == 'n' && words[V(2)][1] == 'h');
    CHECK(grid[V(1)][0] == 4 && grid[1][1] == 0 && grid[V(2)][0] == 8 && copied == 9);

    short ranged[][3] = {[0 ... 1][1 ... 2] = 7, [2 ... 3] = {1, swapped.a}, 9};
    CHECK(sizeof ranged == 30 && ranged[1][0] == 0 && ranged[1][2] == 7 && ranged[3][1] == 2 && ranged[4][0] == 9);

    const int count = 2 + 1;
    int squares[count] = {0, 1, 4}, matrix[2][count] = {{1}, {2, V(3)}}, (*row)[count] = matrix;
    char text[8] = "ab\0c";
    CHECK(squares[V(2)] == 4 && V(1)[squares] == 1 && (*++row)[1] == 3 && text[3] == 'c' && text[V(7)] == 0);
    int *end = &matrix[1][count], *start = *matrix;
    CHECK(end - start == 6 && start - end == -6 && *(end - V(2u)) == 3 && start < end && *(int *)(size_t)start == 1);
    int *literal = (int[]){1, V(2), 3};
    literal[0] += bump(literal);
    CHECK(literal[1] == 2 && sizeof (int[]){1, 2, 3} == 12 && literal[0] == 202);
    for (int pass = 0; pass < 2; pass++) {
        uchar fresh[70] = {[0] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 2, 3, 4, 5, 6, 7, 8,
                           9, 10, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 2, 3, 4, 5, 6, 7,
                           8, 9, 10, 1, 2, 3, 4, 5, 6};
        CHECK(fresh[V(65)]++ == 6 && fresh[69]++ == 0);
    }
    struct Empty {} none = {}, empties[2] = {none, {}};
    CHECK(sizeof empties == 0 && (none = empties[V(1)], 1));
    local int shared[4];
    local int *local alias;
    alias = shared + 1;
    alias[1] = 5;
    CHECK(shared[2] == 5);
}

constant int later[] = {11, 12};
