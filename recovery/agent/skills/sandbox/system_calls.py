"""The seccomp filter: what a program may ask of the kernel. Everything else fails with ENOSYS.

Nothing here starts a process or a thread. That is the limit on processes, since RLIMIT_NPROC does not bind root, and it
makes one process's limits those of the whole run. Nothing here opens a socket, a keyring or shared memory either.
"""

import errno
import struct

# NAME:x86-64:Arm, from Linux's asm/unistd_64.h and asm-generic/unistd.h. Arm lacks the older ones.
# wait4 is for bubblewrap's own first process, and sendmsg for the launcher.
_ALLOWED = """
    read:0:63 write:1:64 readv:19:65 writev:20:66 pread64:17:67 pwrite64:18:68 lseek:8:62 close:3:57 dup:32:23
    dup2:33: dup3:292:24 fcntl:72:25 ioctl:16:29 open:2: openat:257:56 stat:4: lstat:6: fstat:5:80 newfstatat:262:79
    statx:332:291 access:21: faccessat:269:48 faccessat2:439:439 readlink:89: readlinkat:267:78 getdents64:217:61
    getcwd:79:17 chdir:80:49 mkdir:83: mkdirat:258:34 rmdir:84: unlink:87: unlinkat:263:35 rename:82:
    renameat:264:38 renameat2:316:276 symlink:88: symlinkat:266:36 ftruncate:77:46 fsync:74:82 fdatasync:75:83
    chmod:90: fchmod:91:52 fchmodat:268:53 utimensat:280:88 umask:95:166 mmap:9:222 munmap:11:215 mremap:25:216
    mprotect:10:226 madvise:28:233 brk:12:214 futex:202:98 rt_sigaction:13:134 rt_sigprocmask:14:135
    rt_sigreturn:15:139 sigaltstack:131:132 restart_syscall:219:128 kill:62:129 tgkill:234:131 getpid:39:172
    gettid:186:178 getuid:102:174 geteuid:107:175 getgid:104:176 getegid:108:177 uname:63:160 getrandom:318:278
    clock_gettime:228:113 clock_getres:229:114 gettimeofday:96:169 nanosleep:35:101 clock_nanosleep:230:115 poll:7:
    ppoll:271:73 select:23: pselect6:270:72 getrusage:98:165 prlimit64:302:261 arch_prctl:158:
    set_tid_address:218:96 set_robust_list:273:99 rseq:334:293 execve:59:221 wait4:61:260 sendmsg:46:211 exit:60:93
    exit_group:231:94
"""
MACHINES = {"x86_64": (1, 0xC000003E), "aarch64": (2, 0xC00000B7)}
"""By name: its column above, and its AUDIT_ARCH."""

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCHITECTURE = 0, 4  # offsets in seccomp_data
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000 | errno.ENOSYS


def filter_for(machine: str) -> bytes:
    """Classic BPF. Each instruction is its code, how far to jump if true and if false, and its operand."""
    column, architecture = MACHINES[machine]
    numbers = [int(number) for entry in _ALLOWED.split() if (number := entry.split(":")[column])]
    instructions = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_JUMP_IF_EQUAL, 0, len(numbers) + 1, architecture),  # in 32-bit mode the same numbers mean other calls
        (_LOAD, 0, 0, _NUMBER),
        *((_JUMP_IF_EQUAL, len(numbers) - position, 0, number) for position, number in enumerate(numbers)),
        (_RETURN, 0, 0, _FAIL),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *each) for each in instructions)
