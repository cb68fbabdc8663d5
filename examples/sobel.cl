// Finds the edges in a picture:
//   quadrille run examples/sobel.cl in=@photo.jpg out=zeros:in width=width:in height=height:in -o out=edges.png

int pixel(global const uchar *in, int x, int y, int width, int height) {
    return in[clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)];
}

kernel void sobel(global const uchar *in, global uchar *out, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    int across = 0, down = 0;
    for (int i = -1; i <= 1; i++) {
        int weight = i == 0 ? 2 : 1;
        across += weight * (pixel(in, x + 1, y + i, width, height) - pixel(in, x - 1, y + i, width, height));
        down += weight * (pixel(in, x + i, y + 1, width, height) - pixel(in, x + i, y - 1, width, height));
    }
    out[y * width + x] = min(abs(across) + abs(down), 255u);
}
