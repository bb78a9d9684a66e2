// A child inherits the peak RSS of its parent, so only a parent as small as this one can measure it.

#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words) {
    if (count < 3) {
        fputs("usage: peak FILE COMMAND...\n", stderr);
        return 125;
    }
    pid_t child = fork();
    if (child == 0) {
        execvp(words[2], words + 2);
        perror(words[2]);
        return 127;
    }
    int status;
    struct rusage usage;
    FILE *peaks = child > 0 && wait4(child, &status, 0, &usage) == child ? fopen(words[1], "a") : NULL;
    if (!peaks || fprintf(peaks, "%ld\n", usage.ru_maxrss) < 0 || fclose(peaks)) {
        perror("peak");
        return 125;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
