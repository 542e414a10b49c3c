// A device counts as working once it has built this and got it right.

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void probe(global float *values) {
    float x = values[get_global_id(0)];
    values[get_global_id(0)] = exp(x) + x;
}
