// Preload this to make files that have the sticky bit behave as if they lay on a network file system.
#define _GNU_SOURCE
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// A read takes a millisecond, and twenty more for each MiB. The thread uses no core meanwhile.
static ssize_t after_transfer(int file, ssize_t count) {
    struct stat status;
    if (count > 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_ISVTX)
        usleep(1000 + (20000 * count >> 20));
    return count;
}

ssize_t read(int file, void *buffer, size_t size) {
    return after_transfer(file, syscall(SYS_read, file, buffer, size));
}

ssize_t pread64(int file, void *buffer, size_t size, off64_t offset) {
    return after_transfer(file, syscall(SYS_pread64, file, buffer, size, offset));
}
