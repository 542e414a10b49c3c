// Teams: neighbouring work-items that share a task, such as a long sum. A group holds as many whole teams as fit.

typedef struct {
    int size, member;
    int task;   // from `tasks` on, there is nothing to do but to reach the barriers
    int first;  // the team's first work-item in the group
} Team;

INLINE Team team_of(int size, int tasks) {
    int teams = GROUP_SIZE / size;
    int team = get_local_id(0) / size;
    int task = team < teams ? get_group_id(0) * teams + team : tasks;
    return (Team){size, get_local_id(0) % size, task, min(team, teams - 1) * size};
}

// Every member gets the result. `shared` has GROUP_SIZE floats, and serves one call.
INLINE float team_sum(Team team, local float *shared, float value) {
    float sum = 0.0f;
    shared[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < team.size; i++) sum += shared[team.first + i];
    return sum;
}

INLINE float team_maximum(Team team, local float *shared, float value) {
    shared[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < team.size; i++) value = fmax(value, shared[team.first + i]);
    return value;
}
