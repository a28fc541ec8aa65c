"""An authority of a test's own."""

import subprocess

NEW = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()


def issue(folder, *names):
    """Writes authority.pem, and server.pem with its key, for these names and the loopback."""
    alternatives = ",".join([*(f"DNS:{name}" for name in names), "DNS:localhost", "IP:127.0.0.1"])
    authority = "-subj /CN=Test -keyout authority.key -out authority.pem -addext keyUsage=keyCertSign"
    server = "-subj /CN=Server -CA authority.pem -CAkey authority.key -keyout server.pem -out server.pem"
    server += f" -addext basicConstraints=CA:FALSE -addext subjectAltName={alternatives}"
    for arguments in [authority, server]:
        subprocess.run([*NEW, *arguments.split()], cwd=folder, check=True, capture_output=True)


def sign_own(folder, name):
    """Returns own.pem, which has a certificate that vouches for itself, and its key."""
    arguments = f"-subj /CN=Own -addext subjectAltName=DNS:{name} -keyout own.pem -out own.pem"
    subprocess.run([*NEW, *arguments.split()], cwd=folder, check=True, capture_output=True)
    return folder / "own.pem"
