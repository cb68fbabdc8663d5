typedef struct { float x, y, z, vx, vy, vz; } Particle;

kernel void particles(global Particle *all, float dt) {
    global Particle *p = all + get_global_id(0);
    p->vy -= 9.8f * dt;
    p->x += p->vx * dt;
    p->y += p->vy * dt;
    p->z += p->vz * dt;
}
