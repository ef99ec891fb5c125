//! Starts a program in a session of its own, with only the descriptors that it is meant to have.
//!
//! `std::process::Command` cannot do this. Its child holds every descriptor of this program until
//! `exec`, which on a stalled disk may be for ever: no other server would see its stdin close, and
//! no watchdog would see sump die. With a `pre_exec` hook it also copies all page tables, which
//! stalls the other threads for longer the more memory is in use.

#![allow(unsafe_code, reason = "the steps between fork and exec are C calls")]

use std::convert::Infallible;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

use super::child::Child;

const SHELL: &CStr = c"/bin/sh";

/// What is searched if the program's environment has no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// No system has a signal with a higher number.
const HIGHEST_SIGNAL: c_int = 64;

#[derive(Default)]
pub struct Program {
    /// It is searched in the `PATH` of `env`, unless it has a slash.
    pub name: OsString,
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: Option<PathBuf>,
    /// Descriptors that this program has inherited, and that the child inherits in turn.
    pub passed_descriptors: Vec<RawFd>,
}

/// Starts the program, and waits until it runs or has failed to. Before anything that can block, the
/// child writes its pid and a line end to `announce_to`.
pub fn spawn(
    program: &Program,
    stdio: [BorrowedFd<'_>; 3],
    announce_to: Option<BorrowedFd<'_>>,
) -> io::Result<Child> {
    let words = [&program.name].into_iter().chain(&program.args);
    let words = c_strings(words.map(|word| word.as_bytes().to_vec()))?;
    let assignment =
        |(name, value): &(OsString, OsString)| [name.as_bytes(), b"=", value.as_bytes()].concat();
    let variables = c_strings(program.env.iter().map(assignment))?;
    let files = c_strings(candidates(program).iter().map(|it| it.as_os_str().as_bytes().to_vec()))?;
    let cwd = program.cwd.as_ref().map(|cwd| CString::new(cwd.as_os_str().as_bytes()));
    let (mut errors, errors_to) = io::pipe()?;
    // In a program that has closed its own stdio, a pipe may have the very number that another is
    // about to be moved to.
    let lifted = stdio.into_iter().chain([errors_to.as_fd()]).map(|fd| {
        let copy = (fd.as_raw_fd() <= 2).then(|| rustix::io::fcntl_dupfd_cloexec(fd, 3));
        let copy = copy.transpose()?;
        Ok((copy.as_ref().map_or(fd.as_raw_fd(), AsRawFd::as_raw_fd), copy))
    });
    let lifted = lifted.collect::<io::Result<Vec<_>>>()?;
    let mut kept: Vec<RawFd> =
        program.passed_descriptors.iter().copied().chain([lifted[3].0]).collect();
    kept.sort_unstable();
    let argv = pointers(&words);
    let mut steps = Steps {
        stdio: [lifted[0].0, lifted[1].0, lifted[2].0],
        announce_to: announce_to.map(|fd| fd.as_raw_fd()),
        errors_to: lifted[3].0,
        kept,
        cwd: cwd.transpose()?,
        shell_argv: [&[SHELL.as_ptr()], &argv[..]].concat(),
        argv,
        envp: pointers(&variables),
        files,
    };
    let child = Child::new(with_signals_blocked(|| start_child(&mut steps))?);
    drop(lifted);
    drop(errors_to);
    // A successful `exec` closes the pipe with nothing written.
    let mut errno = [0; size_of::<c_int>()];
    match errors.read_exact(&mut errno) {
        Ok(()) => Err(io::Error::from_raw_os_error(c_int::from_ne_bytes(errno))),
        Err(_) => Ok(child),
    }
}

/// The files that the program's name may mean, in the order in which they are tried.
fn candidates(program: &Program) -> Vec<PathBuf> {
    let name = Path::new(&program.name);
    if program.name.is_empty() || program.name.as_bytes().contains(&b'/') {
        return vec![name.to_owned()];
    }
    let path = program.env.iter().find(|(name, _)| name == "PATH");
    let path = path.map_or(OsStr::new(DEFAULT_PATH), |(_, path)| path);
    std::env::split_paths(path).map(|folder| folder.join(name)).collect()
}

fn c_strings(texts: impl Iterator<Item = Vec<u8>>) -> io::Result<Vec<CString>> {
    texts.map(|text| Ok(CString::new(text)?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

/// A handler of this program must not run in the child, which may share its memory.
fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let outcome = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        outcome
    }
}

/// As in `posix_spawn`, the child borrows this program's memory, and this thread waits meanwhile.
#[cfg(target_os = "linux")]
fn start_child(steps: &mut Steps) -> io::Result<rustix::process::Pid> {
    extern "C" fn enter(steps: *mut std::ffi::c_void) -> c_int {
        // SAFETY: this is the new child, and the thread that lent it `steps` is suspended.
        unsafe { (*steps.cast::<Steps>()).run() }
    }

    let mut stack = Box::<[u128]>::new_uninit_slice(4096);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let top = stack.as_mut_ptr_range().end;
    // SAFETY: `clone` returns only once the child has left this stack and `steps` for good.
    started(unsafe { libc::clone(enter, top.cast(), flags, ptr::from_mut(steps).cast()) })
}

#[cfg(not(target_os = "linux"))]
fn start_child(steps: &mut Steps) -> io::Result<rustix::process::Pid> {
    // SAFETY: the child does nothing but run the steps.
    match unsafe { libc::fork() } {
        // SAFETY: this is the new child.
        0 => unsafe { steps.run() },
        pid => started(pid),
    }
}

fn started(pid: c_int) -> io::Result<rustix::process::Pid> {
    rustix::process::Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
}

/// All that the child needs, made beforehand. It may neither allocate, lock nor panic.
struct Steps {
    stdio: [RawFd; 3],
    announce_to: Option<RawFd>,
    errors_to: RawFd,
    /// The descriptors that stay open beside stdio, in rising order.
    kept: Vec<RawFd>,
    cwd: Option<CString>,
    files: Vec<CString>,
    argv: Vec<*const c_char>,
    /// For a script without `#!`, which the shell runs. The second place is for the file.
    shell_argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
}

fn errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL)
}

fn check(returned: c_int) -> Result<c_int, c_int> {
    if returned < 0 { Err(errno()) } else { Ok(returned) }
}

impl Steps {
    /// # Safety
    ///
    /// Only a new child may call this, with all signals blocked.
    unsafe fn run(&mut self) -> ! {
        // SAFETY: the caller's promise is passed on, and the write is of a live array.
        unsafe {
            let Err(errno) = self.prepare().and_then(|()| self.exec());
            let bytes = errno.to_ne_bytes();
            libc::write(self.errors_to, bytes.as_ptr().cast(), bytes.len());
            libc::_exit(127)
        }
    }

    unsafe fn prepare(&self) -> Result<(), c_int> {
        // SAFETY: these calls are async-signal-safe, and change only the child's own session,
        // descriptors, signals and directory. Every pointer is to a live value.
        unsafe {
            let pid = check(libc::setsid())?;
            if let Some(fd) = self.announce_to {
                let mut digits = itoa::Buffer::new();
                let line = [digits.format(pid), "\n"].map(|part| io::IoSlice::new(part.as_bytes()));
                let written = rustix::io::writev(BorrowedFd::borrow_raw(fd), &line);
                written.map_err(rustix::io::Errno::raw_os_error)?;
            }
            for (target, fd) in (0..).zip(self.stdio) {
                check(libc::dup2(fd, target))?;
            }
            let mut first = 3;
            for &kept in &self.kept {
                close_descriptors(first, kept.saturating_sub(1));
                first = first.max(kept.saturating_add(1));
            }
            close_descriptors(first, RawFd::MAX);
            reset_signals();
            self.cwd.as_ref().map_or(Ok(0), |cwd| check(libc::chdir(cwd.as_ptr())))?;
        }
        Ok(())
    }

    /// Tries each file by the rules of `execvp`.
    unsafe fn exec(&mut self) -> Result<Infallible, c_int> {
        let mut failure = libc::ENOENT;
        for file in &self.files {
            // SAFETY: each array ends in a null pointer, and its strings outlive the child's steps.
            unsafe { libc::execve(file.as_ptr(), self.argv.as_ptr(), self.envp.as_ptr()) };
            if errno() == libc::ENOEXEC
                && let Some(script) = self.shell_argv.get_mut(1)
            {
                *script = file.as_ptr();
                // SAFETY: as above.
                unsafe {
                    libc::execve(SHELL.as_ptr(), self.shell_argv.as_ptr(), self.envp.as_ptr())
                };
            }
            match errno() {
                libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT => {}
                libc::EACCES => failure = libc::EACCES,
                other => return Err(other),
            }
        }
        Err(failure)
    }
}

/// Removes this program's handlers, and then unblocks all signals. A signal that is ignored stays
/// so, except for SIGPIPE, which only Rust's runtime has ignored.
unsafe fn reset_signals() {
    // SAFETY: all zeros are a valid `sigaction` and a valid set, and the pointers are to live values.
    unsafe {
        for signal in 1..=HIGHEST_SIGNAL {
            let mut action: libc::sigaction = std::mem::zeroed();
            let is_handled = libc::sigaction(signal, ptr::null(), &raw mut action) == 0
                && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction);
            if is_handled || signal == libc::SIGPIPE {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        let mut none: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&raw mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, ptr::null_mut());
    }
}

/// Closes `first` to `last`. Nothing may use those descriptors afterwards.
unsafe fn close_descriptors(first: RawFd, last: RawFd) {
    /// Containers may allow a billion descriptors, and closing each would take minutes.
    const MOST_TRIED: u64 = 1 << 16;

    // SAFETY: the caller gives up these descriptors.
    #[cfg(target_os = "linux")]
    if first > last || unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0 {
        return;
    }
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    for fd in first..=last.min(limit.unwrap_or(MOST_TRIED).min(MOST_TRIED) as RawFd) {
        // SAFETY: as above.
        unsafe { libc::close(fd) };
    }
}
