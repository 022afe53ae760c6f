/* late_loading LIBRARY: uses moor as an interpreter would, and checks what is left afterwards. */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <moor/moor.h>

#define CHECK(condition) check((condition), #condition)
#define CALL(library, function) ((__typeof__(&(function)))dlsym(library, #function))

enum { rounds = 3 };

static pthread_barrier_t step;
static void* first;

static void check(int holds, const char* condition) {
    if (holds) return;
    fprintf(stderr, "not true: %s\n", condition);
    _exit(1);
}

static int entries_in(const char* folder) {
    struct dirent** names = NULL;
    const int count = scandir(folder, &names, NULL, NULL);
    for (int i = 0; i < count; i++) free(names[i]);
    free(names);
    return count;
}

static int pin(void* user, void* base, size_t length, unsigned access, void** handle) {
    (void)length, (void)access;
    ++*(int*)user;
    *handle = base;
    return 0;
}

static void unpin(void* user, void* handle) {
    (void)handle;
    --*(int*)user;
}

static void use_and_close(void* library, moor_context* context) {
    static char buffer[1 << 16];
    int pins = 0;
    const moor_registrar registrar = {&pins, pin, unpin};
    moor_mpool* pool = NULL;
    moor_region* region = NULL;
    CHECK(CALL(library, moor_mpool_create)(context, NULL, &registrar, &pool) == 0);
    CHECK(CALL(library, moor_mpool_acquire)(pool, buffer, sizeof buffer, 0, &region) == 0);
    CHECK(pins == 1);
    CALL(library, moor_mpool_release)(pool, region);
    CALL(library, moor_mpool_destroy)(pool);
    CHECK(pins == 0);
    CALL(library, moor_close)(context);
    CHECK(dlclose(library) == 0);
}

/* It is older than the library, gets moor's per-thread state, and ends after the last dlclose. */
static void* older_thread(void* unused) {
    pthread_barrier_wait(&step);
    const char* const bad[] = {"stats=maybe", NULL};
    moor_context* context = NULL;
    CHECK(CALL(first, moor_open)(bad, &context) == MOOR_BAD_PARAMETER);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return unused;
}

static void one_round(const char* file) {
    pthread_t thread = 0;
    CHECK(pthread_create(&thread, NULL, older_thread, NULL) == 0);
    first = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    void* second = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    CHECK(first != NULL && second != NULL);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);

    moor_context* contexts[2] = {NULL, NULL};
    CHECK(CALL(first, moor_open)(NULL, &contexts[0]) == 0);
    CHECK(CALL(second, moor_open)(NULL, &contexts[1]) == 0);
    use_and_close(first, contexts[0]);
    use_and_close(second, contexts[1]);

    pthread_barrier_wait(&step);
    CHECK(pthread_join(thread, NULL) == 0);
    int status = 1;
    if (fork() == 0) _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
}

int main(int count, char** arguments) {
    CHECK(count == 2 && pthread_barrier_init(&step, NULL, 2) == 0);
    const int threads = entries_in("/proc/self/task");
    const int files = entries_in("/proc/self/fd");
    for (int round = 0; round < rounds; round++) one_round(arguments[1]);

    /* A joined thread stays listed for a moment. */
    for (int tries = 0; tries < 1000 && entries_in("/proc/self/task") > threads; tries++)
        usleep(10000);
    CHECK(entries_in("/proc/self/task") == threads);
    CHECK(entries_in("/proc/self/fd") == files);
    printf("%d rounds left nothing behind\n", rounds);
    return 0;
}
