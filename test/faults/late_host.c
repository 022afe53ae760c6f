// late_host LIBRARY: like a language's runtime, it has threads and lives on segmentation faults
// before it loads the library, and moor with it. It calls the library's run_job().
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

static sigjmp_buf safe_point;
static atomic_uint faults_taken;
static struct sigaction before[NSIG];

static void on_fault(int number) {
    (void)number;
    siglongjmp(safe_point, 1);
}

static void* keep_faulting(void* forbidden) {
    if (sigsetjmp(safe_point, 1) != 0) ++faults_taken;
    usleep(1000);
    *(volatile char*)forbidden = 1;
    return NULL;
}

/// Called while the job is open, and afterwards.
static void check_signals(void) {
    for (int number = 1; number < NSIG; ++number) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        if (now.sa_handler != before[number].sa_handler) errx(1, "signal %d was taken", number);
    }
    for (const unsigned earlier = faults_taken; faults_taken == earlier;) usleep(1000);
}

static void* load_and_run(void* name) {
    void* const library = dlopen(name, RTLD_NOW);
    if (library == NULL) errx(1, "%s", dlerror());
    const int failed = ((int (*)(void (*)(void)))dlsym(library, "run_job"))(check_signals);
    if (failed) errx(1, "the job moved wrong bytes");
    dlclose(library);
    return NULL;
}

int main(int argc, char** argv) {
    if (argc != 2) errx(2, "name the library");
    signal(SIGSEGV, on_fault);
    for (int number = 1; number < NSIG; ++number) sigaction(number, NULL, &before[number]);
    pthread_t collector;
    pthread_create(&collector, NULL, keep_faulting,
                   mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    pthread_t loader;
    pthread_create(&loader, NULL, load_and_run, argv[1]);
    pthread_join(loader, NULL);
    check_signals();
    return 0;
}
