constant int first[] = {1, 20}, second[] = {300, 4000};
constant int *constant rows[2] = {first, second};
int lookup(int row, int column) { return rows[row][column]; }
__attribute__((overloadable)) float4 scaled(float4 x) { return 2 * x; }
